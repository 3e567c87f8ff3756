"""What `queuescaler explain` reads, with the user's own rights. All but the QueueScaler itself is optional."""

import contextlib
from datetime import datetime
from typing import NamedTuple

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import EVENTS, LEASES, QUEUESCALERS, Object
from queuescaler.kube.install.leadership import LEASE_LABELS
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Key


class Evidence(NamedTuple):
    scaler: QueueScaler
    status: Status
    renewals: list[datetime] | None  # of each operator's Lease; None if they can't be seen
    resets: int  # recent Events about a replica count that someone else set


async def gather(api: Api, key: Key) -> Evidence:
    found = await api.get(QUEUESCALERS.path(*key))
    scaler = QueueScaler.parse(found)
    labels = ",".join(f"{name}={value}" for name, value in LEASE_LABELS.items())
    leases = await _items(api, LEASES.path(), labels=labels)
    events = await _items(
        api, EVENTS.path(key.namespace), fields=f"involvedObject.uid={scaler.uid},reason=ScaledByHand"
    )
    times = (lease["spec"].get("renewTime") for lease in leases or ())
    renewals = None if leases is None else [datetime.fromisoformat(time) for time in times if time]
    return Evidence(scaler, Status.model_validate(found.get("status", {})), renewals, len(events or ()))


async def _items(api: Api, path: str, labels: str = "", fields: str = "") -> list[Object] | None:
    with contextlib.suppress(ApiError):
        return [item async for page in api.pages(path, labels, fields) for item in page["items"]]
    return None
