"""What `queuescaler explain` reads, with the user's own rights. All but the QueueScaler itself is optional."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import EVENTS, LEASES, QUEUESCALERS, Object
from queuescaler.kube.install.leadership import LEASE_LABELS
from queuescaler.kube.reconcile.events import REPEAT_AFTER
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Key, timestamp

STATUS_DEAD_AFTER = 15 * 60.0  # seconds; routine writes take turns, so on a busy operator each comes late
SETBACKS = ("StatusRefused", "PodListRefused", "PodPatchRefused")


class Evidence(NamedTuple):
    scaler: QueueScaler
    status: Status
    renewals: list[datetime] | None  # of each operator's Lease; None if they can't be seen
    resets: int  # recent Events about a replica count that someone else set
    setbacks: Mapping[str, str] = {}  # the latest message of each recent warning that no condition shows


async def gather(api: Api, key: Key) -> Evidence:
    found = await api.get(QUEUESCALERS.path(*key))
    scaler = QueueScaler.parse(found)
    labels = ",".join(f"{name}={value}" for name, value in LEASE_LABELS.items())
    leases = await _items(api, LEASES.path(), labels=labels)
    events = await _items(api, EVENTS.path(key.namespace), fields=f"involvedObject.uid={scaler.uid},type=Warning")
    times = (lease["spec"].get("renewTime") for lease in leases or ())
    renewals = None if leases is None else [datetime.fromisoformat(time) for time in times if time]
    events = sorted(events or (), key=lambda event: event.get("lastTimestamp") or "")
    recently = timestamp(datetime.now(UTC) - timedelta(seconds=2 * REPEAT_AFTER))
    setbacks = {
        event["reason"]: event["message"]
        for event in events
        if event["reason"] in SETBACKS and event["lastTimestamp"] >= recently
    }
    resets = sum(event["reason"] == "ScaledByHand" for event in events)
    return Evidence(scaler, Status.model_validate(found.get("status", {})), renewals, resets, setbacks)


async def _items(api: Api, path: str, labels: str = "", fields: str = "") -> list[Object] | None:
    with contextlib.suppress(ApiError):
        return [item async for page in api.pages(path, labels, fields) for item in page["items"]]
    return None
