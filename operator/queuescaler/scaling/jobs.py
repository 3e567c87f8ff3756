"""Which pods are in a job, and how far the fleet can shrink without killing one."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from queuescaler.scaling.sample import Fleet, Held, Pod, Removal

DEFAULT_GRACE = 30.0  # seconds, as in Kubernetes
NOTICEABLE = 4.0  # seconds; with shorter jobs, who is busy changes faster than it could be recorded
LONGEST_UNEXPECTED_JOB = 30 * 60.0  # seconds after which an entry among short jobs is taken to have failed
UNUSUAL = 10  # job lengths
DEPARTED = 1000  # pod names to remember
_BOUNDARY = re.compile(r"(?<![^\W_])|(?![^\W_])")  # so that worker-1 is not found in worker-10


class Exposure(NamedTuple):
    busy: frozenset[str] = frozenset()  # pods
    least: int = 0  # replicas that spare every job which would outlast its pod's grace period
    grace: float = DEFAULT_GRACE


class Jobs:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by which pods, present or departed, may appear in a consumer's name

    def exposure(self, held: Iterable[Held], fleet: Fleet, job: float, stale_after: float) -> Exposure:
        """`job` is infinite while no job has been seen to finish."""
        if fleet.pods is None:
            return Exposure()
        self._remember(fleet.pods)
        horizon = max(stale_after, LONGEST_UNEXPECTED_JOB)
        horizon = horizon if fleet.oldest_pod_age is None else min(horizon, fleet.oldest_pod_age)
        grace = min((pod.grace for pod in fleet.pods), default=DEFAULT_GRACE)
        running = [
            (_expected_length(job, each.seconds), _pod_named_in(each.consumer, self._names))
            for each in held
            if each.seconds <= horizon and max(job, each.seconds) > min(grace, NOTICEABLE)
        ]
        present = {pod.name for pod in fleet.pods}
        busy = frozenset(pod for _, pod in running if pod in present)
        at_risk = {pod for seconds, pod in running if seconds > grace and (pod is None or pod in present)}
        return Exposure(busy, _least(fleet, fleet.pods, at_risk, busy) if at_risk else 0, grace)

    def _remember(self, pods: Iterable[Pod]) -> None:
        present = {name: pod.name for pod in pods for name in (pod.name, pod.alias) if name}
        departed = ((name, pod) for name, pod in self._names.items() if name not in present)
        self._names = present | dict(islice(departed, DEPARTED))


def _expected_length(job: float, so_far: float) -> float:
    """Of one that is far past the usual, nothing can be expected."""
    return math.inf if so_far > UNUSUAL * job else max(job, so_far)


def _least(fleet: Fleet, pods: tuple[Pod, ...], at_risk: set[str | None], busy: frozenset[str]) -> int:
    if None in at_risk:  # any ready pod may be the one
        return fleet.ready if fleet.removal is Removal.IDLE_FIRST else fleet.replicas
    staying = [pod for pod in pods if not pod.terminating]
    if fleet.removal is Removal.LAST_FIRST:
        return max((place for place, pod in enumerate(staying, 1) if pod.name in at_risk), default=0)
    # A pod that is not ready goes first, whatever its deletion cost.
    if fleet.removal is Removal.IDLE_FIRST and all(pod.ready for pod in staying if pod.name in at_risk):
        return sum(pod.name in busy for pod in staying)
    return fleet.replicas


def _pod_named_in(consumer: str, names: Mapping[str, str]) -> str | None:
    found = [part for part in _parts(consumer) if part in names]
    return names[max(found, key=len)] if found else None


def _parts(consumer: str) -> Iterator[str]:
    cuts = [match.start() for match in islice(_BOUNDARY.finditer(consumer), 40)]
    return (consumer[start:end] for place, start in enumerate(cuts) for end in cuts[place + 1 :])
