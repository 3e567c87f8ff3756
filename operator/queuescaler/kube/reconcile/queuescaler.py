"""One QueueScaler in a cluster."""

import re
from dataclasses import dataclass

from queuescaler.kube.client.cache import TargetId, key_of
from queuescaler.kube.client.resources import Object
from queuescaler.resource.spec import API_VERSION, KIND, MOST_REPLICAS, PAUSE_ANNOTATION, Spec, parse_spec
from queuescaler.runtime.reporting import Key


@dataclass(frozen=True)
class QueueScaler:
    key: Key
    uid: str
    generation: int
    created: str
    spec: Spec
    target: TargetId
    pause: str | None  # the annotation's text

    @classmethod
    def parse(cls, found: Object) -> "QueueScaler":
        metadata = found["metadata"]
        return cls(
            key=key_of(found),
            uid=metadata["uid"],
            generation=metadata["generation"],
            created=metadata["creationTimestamp"],
            spec=parse_spec(found["spec"], extra="ignore"),  # the CRD may be newer than we are
            target=TargetId.scaled_by(found),
            pause=metadata.get("annotations", {}).get(PAUSE_ANNOTATION),
        )

    @property
    def paused_at(self) -> int | None:
        if self.pause is None or not re.fullmatch("[0-9]{1,9}", self.pause.strip()):
            return None
        return int(self.pause) if int(self.pause) <= MOST_REPLICAS else None

    @property
    def reference(self) -> Object:
        return {"apiVersion": API_VERSION, "kind": KIND, "name": self.key.name, "uid": self.uid}
