"""Which pods are in a job, and how far the fleet can shrink without killing one."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.scaling.bounds import Floor
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.estimate.jobs import LARGEST_USUAL_READ, LONG, MAX_FIRST_JOB_SECONDS, MIN_LONG_SECONDS
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.sample import Fleet, Held, Pod, Removal

DEFAULT_GRACE_SECONDS = 30.0  # as in Kubernetes
MAX_DEPARTED_PODS = 1000  # names to remember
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
    if fleet.pods is None or not inputs.queue.held:
        return ProtectedPods()
    job = max(inputs.job_seconds, inputs.state.jobs.holding_time or 0) if inputs.rate_is_learned else math.inf
    grace = min((pod.grace for pod in fleet.pods), default=DEFAULT_GRACE_SECONDS)
    given_up_after, names = _given_up_after(inputs, job), dict(inputs.state.pod_names)
    running = [
        # Of a job that is far past the usual, nothing can be expected.
        (math.inf if held.seconds > LONG * job else max(job, held.seconds), _pod_named_in(held.consumer, names))
        for held in inputs.queue.held
        if (held.idle <= given_up_after or _is_being_renewed(held, fleet))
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
    least = min(fleet.replicas, _least(fleet, fleet.pods, at_risk, busy, inputs.state.startup.new_pods))
    return ProtectedPods(busy, Floor(least, Reason.WAITING_FOR_IDLE, because))


def _is_being_renewed(held: Held, fleet: Fleet) -> bool:
    """Its worker has kept it up for longer than it has since been silent."""
    return held.renewed is not None and held.renewed <= min(held.seconds / 2, fleet.oldest_pod_age or math.inf)


def _given_up_after(inputs: Inputs, job: float) -> float:
    """The idle time from which an entry is taken to have failed. It is short where failures evidently stay pending."""
    state, pods = inputs.state, len(inputs.fleet.pods or ())
    if state.jobs.acknowledging:
        left_behind = sum(held.entries for held in state.jobs.long_held(inputs.queue))
        room = state.concurrency.slots * pods
    else:  # or they only take long jobs slowly, one after another, and run them all at once
        left_behind, room = inputs.queue.in_flight, LARGEST_USUAL_READ * pods
    if left_behind > 2 * room:
        seconds = max(LONG * job, 2 * state.jobs.longest_holding)
    else:
        seconds = max(LONG**2 * job, 2 * state.jobs.longest_holding, 2 * MAX_FIRST_JOB_SECONDS)
    return seconds if inputs.fleet.oldest_pod_age is None else min(seconds, inputs.fleet.oldest_pod_age)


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
    found = [part for part in _parts(consumer) if part in names]
    return names[max(found, key=len)] if found else None


def _parts(consumer: str) -> Iterator[str]:
    cuts = [match.start() for match in islice(_BOUNDARY.finditer(consumer), 40)]
    return (consumer[start:end] for place, start in enumerate(cuts) for end in cuts[place + 1 :])
