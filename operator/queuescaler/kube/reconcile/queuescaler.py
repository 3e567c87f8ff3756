"""One QueueScaler in a cluster, and the Secrets that it names."""

import base64
import re
from dataclasses import dataclass
from http import HTTPStatus

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import TargetId, key_of
from queuescaler.kube.client.resources import SECRETS, Object
from queuescaler.resource.spec import API_VERSION, KIND, MOST_REPLICAS, PAUSE_ANNOTATION, SecretKey, Spec, parse_spec
from queuescaler.runtime.reporting import Key
from queuescaler.scaling.sample import Problem, UnmeasurableError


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


class Secrets:
    """They are read from the QueueScaler's own namespace only."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._last_read: dict[SecretKey, bytes] = {}

    async def read(self, source: SecretKey) -> bytes:
        try:
            secret = await self._api.get(SECRETS.path(self._namespace, source.name))
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                raise _missing(f"There is no Secret {source.name!r}.") from None
            if error.code != HTTPStatus.FORBIDDEN and source in self._last_read:
                return self._last_read[source]  # an API server that is down must not blind us to Redis
            raise _missing(f"The Secret {source.name!r} can't be read: {error}") from None
        if source.key not in secret.get("data", {}):
            raise _missing(f"The Secret {source.name!r} has no key {source.key!r}.")
        self._last_read[source] = base64.b64decode(secret["data"][source.key])
        return self._last_read[source]


def _missing(message: str) -> UnmeasurableError:
    return UnmeasurableError(Problem.SECRET_MISSING, message)
