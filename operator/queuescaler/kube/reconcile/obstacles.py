"""What Kubernetes already knows about why pods are not at work."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from queuescaler.kube.client.cache import BAD_CONDITIONS
from queuescaler.kube.client.resources import Object
from queuescaler.scaling.decision import several

LATELY = 60.0  # seconds that a container must run for its last crash to be forgotten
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


def is_in_trouble(pod: Object, now: float) -> bool:
    return any(_causes(pod, now))


def is_crash_looping(pod: Object, now: float) -> bool:
    """With no readiness probe, Kubernetes calls it ready between crashes."""
    return any(_crash_loops(container, now) for container in _containers(pod))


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
    for condition in pod["status"].get("conditions", ()):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            yield _described(condition)
    for container in _containers(pod):
        waiting, ended = container["state"].get("waiting"), _recent_crash(container, now)
        if waiting and waiting.get("reason", _ON_THE_WAY[0]) not in _ON_THE_WAY:
            ended = _last_end(container)
            yield f"{waiting['reason']}, after {_ending(ended)}" if ended else _described(waiting)
        elif ended and (ended.get("reason") == "OOMKilled" or _crash_loops(container, now)):
            yield f"restarted {several(container['restartCount'], 'time')}, the last after {_ending(ended)}"


def _containers(pod: Object) -> list[Object]:
    status = {} if "deletionTimestamp" in pod["metadata"] else pod["status"]
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _last_end(container: Object) -> Object | None:
    ended: Object | None = container["state"].get("terminated") or container.get("lastState", {}).get("terminated")
    return ended


def _recent_crash(container: Object, now: float) -> Object | None:
    """Counted from the restart, since the kubelet's backoff can be far longer than LATELY."""
    ended, running = _last_end(container), container["state"].get("running")
    recovered = running and now - datetime.fromisoformat(running["startedAt"]).timestamp() >= LATELY
    return ended if ended and ended["exitCode"] and not recovered else None


def _crash_loops(container: Object, now: float) -> bool:
    ends = container["restartCount"] + ("running" not in container["state"])
    return ends > 1 and _recent_crash(container, now) is not None


def _ending(ended: Object) -> str:
    return f"{ended.get('reason', 'an exit')} with code {ended['exitCode']}"


def _described(state: Object) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))
