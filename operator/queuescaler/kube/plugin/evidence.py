"""What `queuescaler explain` reads. All but the QueueScaler itself is optional."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from queuescaler.kube.client.api import ApiError
from queuescaler.kube.client.resources import EVENTS, LEASES, QUEUESCALERS, Object
from queuescaler.kube.install.leadership import LEASE_LABELS
from queuescaler.kube.plugin.kubectl import Kubectl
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
    resets: int  # Events, which last an hour by default, about a replica count that someone else set
    setbacks: Mapping[str, str] = {}  # the latest message of each recent warning that no condition shows


async def gather(kubectl: Kubectl, key: Key) -> Evidence:
    found = await kubectl.get(QUEUESCALERS.path(*key))
    scaler = QueueScaler.parse(found)
    labels = ",".join(f"{name}={value}" for name, value in LEASE_LABELS.items())
    leases, events = await asyncio.gather(
        _items(kubectl, LEASES.path(), labelSelector=labels),
        _items(kubectl, EVENTS.path(key.namespace), fieldSelector=f"involvedObject.uid={scaler.uid},type=Warning"),
    )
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


async def _items(kubectl: Kubectl, path: str, **selectors: str) -> list[Object] | None:
    try:
        return (await kubectl.get(path, **selectors))["items"] or []
    except ApiError:
        return None
