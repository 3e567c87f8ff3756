"""A target's pods, as far as scaling cares."""

from datetime import datetime
from typing import NamedTuple

from queuescaler.kube.api import Api
from queuescaler.kube.resources import PODS, Object


class Pod(NamedTuple):
    name: str
    ready: bool
    terminating: bool
    started_at: float | None  # Unix time; None while no container runs


async def list_pods(api: Api, namespace: str, selector: str) -> list[Pod]:
    return [
        _pod(found)
        async for page in api.pages(PODS.path(namespace), selector)
        for found in page["items"]
        if found["status"].get("phase") not in ("Succeeded", "Failed")
    ]


def _pod(found: Object) -> Pod:
    metadata, status = found["metadata"], found["status"]
    running = (container["state"].get("running") for container in status.get("containerStatuses", ()))
    starts = [datetime.fromisoformat(state["startedAt"]).timestamp() for state in running if state]
    terminating = "deletionTimestamp" in metadata
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))
    return Pod(metadata["name"], ready and not terminating, terminating, min(starts, default=None))
