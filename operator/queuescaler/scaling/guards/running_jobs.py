"""Which pods are in a job, and how far the fleet can shrink without killing one."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import combinations, islice
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Floor, Reason
from queuescaler.scaling.estimate.jobs import LARGEST_USUAL_READ, LONG, MAX_FIRST_JOB_SECONDS, MIN_LONG_SECONDS
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.sample import Fleet, Pod, Removal

FAILED = 16  # usual jobs' lengths, after which an entry that nobody renews is taken to have failed
MAX_DEPARTED_PODS = 1000  # names to remember
MAX_BOUNDARIES = 40  # in a consumer's name, that are looked at
_BOUNDARY = re.compile(r"(?<![^\W_])|(?![^\W_])")  # so that worker-1 is not found in worker-10


class ProtectedPods(NamedTuple):
    busy: frozenset[str] = frozenset()
    floor: Floor | None = None  # spares every job that would outlast its pod's grace period


def names_with(known: Iterable[tuple[str, str]], pods: Iterable[Pod]) -> tuple[tuple[str, str], ...]:
    """Departed pods are remembered, so that what they left pending is not put down to those that stay."""
    present = {name: pod.name for pod in pods for name in (pod.name, pod.alias) if name}
    departed = ((name, pod) for name, pod in known if name not in present)
    return (*present.items(), *islice(departed, MAX_DEPARTED_PODS))


def protected_pods(inputs: Inputs) -> ProtectedPods:
    fleet = inputs.fleet
    if not fleet.pods or not inputs.queue.held:
        return ProtectedPods()
    job = max(inputs.job_seconds, inputs.state.jobs.holding_time) if inputs.rate_is_learned else math.inf
    grace = min(pod.grace for pod in fleet.pods)
    oldest_pod = math.inf if fleet.oldest_pod_age is None else fleet.oldest_pod_age
    given_up_after, names = min(_given_up_after(inputs, job), oldest_pod), dict(inputs.state.pod_names)
    running = [
        # Of a job that is far past the usual, nothing can be expected.
        (math.inf if held.seconds > LONG * job else max(job, held.seconds), _pod_named_in(held.consumer, names))
        for held in inputs.queue.held
        # A worker is alive if it has kept renewing the entry for longer than it has since been silent.
        if held.idle <= max(given_up_after, min(held.seconds / 2, oldest_pod) if held.renewed is not None else 0)
        and max(job, held.seconds) > min(grace, MIN_LONG_SECONDS)
    ]
    present = {pod.name for pod in fleet.pods}
    busy = frozenset(pod for _, pod in running if pod in present)
    at_risk = {pod for seconds, pod in running if seconds > grace and (pod is None or pod in present)}
    if not at_risk or not inputs.settings.wait_for_idle:
        return ProtectedPods(busy)
    because = (
        f"A pod that would go may be in a job longer than its grace period of {show(grace)} (to lift this wait, put "
        "the pod's name in its consumer's, raise terminationGracePeriodSeconds, or set scaleDown.waitForIdle to false)"
    )
    least = _least(fleet, fleet.pods, at_risk, busy, sum(start.new for start in inputs.state.startup.starts))
    return ProtectedPods(busy, Floor(min(fleet.replicas, least), Reason.WAITING_FOR_IDLE, because))


def _given_up_after(inputs: Inputs, job: float) -> float:
    """The idle time from which an entry is taken to have failed. It is short where failures evidently stay pending."""
    jobs, left_behind = inputs.state.jobs, inputs.state.jobs.long_held(inputs.queue) / inputs.state.concurrency.slots
    if not jobs.acknowledging:  # or they only take long jobs slowly, one after another, and run them all at once
        left_behind = inputs.queue.in_flight / LARGEST_USUAL_READ
    seconds = max(LONG * job, 2 * (jobs.curve.longest or 0))
    failures_stay = left_behind > 2 * len(inputs.fleet.pods or ())
    return seconds if failures_stay else max(seconds, FAILED * job, 2 * MAX_FIRST_JOB_SECONDS)


def _least(fleet: Fleet, pods: tuple[Pod, ...], at_risk: set[str | None], busy: frozenset[str], new_pods: int) -> int:
    if None in at_risk:  # any pod that has been at work may be the one, also if its job has made it unready
        return fleet.replicas - new_pods if fleet.removal is Removal.IDLE_FIRST else fleet.replicas
    if fleet.removal is Removal.LAST_FIRST and len(pods) >= fleet.replicas:  # so no ordinal is missing
        return max((place for place, pod in enumerate(pods, 1) if pod.name in at_risk), default=0)
    staying = [pod for pod in pods if not pod.terminating]
    # A pod that is not ready goes first, whatever its deletion cost.
    if fleet.removal is Removal.IDLE_FIRST and all(pod.ready for pod in staying if pod.name in at_risk):
        return sum(pod.name in busy for pod in staying)
    return fleet.replicas


def _pod_named_in(consumer: str, names: Mapping[str, str]) -> str | None:
    cuts = [match.start() for match in islice(_BOUNDARY.finditer(consumer), MAX_BOUNDARIES)]
    found = [part for start, end in combinations(cuts, 2) if (part := consumer[start:end]) in names]
    return names[max(found, key=len)] if found else None
