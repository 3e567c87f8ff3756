"""What Kubernetes already knows about why pods are not at work."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from queuescaler.kube.client.cache import BAD_CONDITIONS
from queuescaler.kube.client.resources import Object

LATELY = 60.0  # seconds for which a restart counts, since a pod with no readiness probe is ready between crashes
LONGEST_MESSAGE = 400
_ON_THE_WAY = ("ContainerCreating", "PodInitializing")


def of_pods(pods: Iterable[Object], now: float) -> str | None:
    """The first that is found, with the number of pods that have one."""
    found = [(pod["metadata"]["name"], causes[0]) for pod in pods if (causes := list(_causes(pod, now)))]
    if not found:
        return None
    name, cause = found[0]
    others = f" ({len(found)} pods are in trouble)" if len(found) > 1 else ""
    return f"Pod {name}{others}: {cause}"[:LONGEST_MESSAGE]


def of_workload(status: Object) -> str | None:
    """A quota or a webhook that refuses new pods, or a rollout that is stuck."""
    for (kind, value), what in BAD_CONDITIONS.items():
        for condition in status.get("conditions", ()):
            if (condition["type"], condition["status"]) == (kind, value):
                return f"{what}: {_described(condition)}"[:LONGEST_MESSAGE]
    return None


def _causes(pod: Object, now: float) -> Iterator[str]:
    if "deletionTimestamp" in pod["metadata"]:
        return
    status = pod["status"]
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            yield _described(condition)
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container["state"].get("waiting")
        ended = container["state"].get("terminated") or container.get("lastState", {}).get("terminated")
        if waiting and waiting.get("reason", _ON_THE_WAY[0]) not in _ON_THE_WAY:
            yield f"{waiting['reason']}, after {_ending(ended)}" if ended else _described(waiting)
        elif ended and ended["exitCode"] and _keeps_failing(container, ended, now):
            yield f"restarted {container['restartCount']} times, the last after {_ending(ended)}"


def _keeps_failing(container: Object, ended: Object, now: float) -> bool:
    lately = ended.get("finishedAt") and now - datetime.fromisoformat(ended["finishedAt"]).timestamp() < LATELY
    return bool(lately) and (container["restartCount"] > 1 or ended.get("reason") == "OOMKilled")


def _ending(ended: Object) -> str:
    return f"{ended.get('reason', 'an exit')} with code {ended['exitCode']}"


def _described(state: Object) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))
