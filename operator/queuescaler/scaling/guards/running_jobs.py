"""A pod that is removed is given the time that a job may need. Where it can't be, the fleet waits."""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations, islice

from queuescaler.scaling.decision import Floor, Reason, RunningJobs
from queuescaler.scaling.estimate.jobs import LONG, MAX_FIRST_JOB_SECONDS, MIN_LONG_SECONDS
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.sample import Pod, Removal

MAX_GRACE_SECONDS = 86_400.0
MAX_DEPARTED_PODS = 1000  # names to remember
MAX_BOUNDARIES = 40  # in a consumer's name, that are looked at
_BOUNDARY = re.compile(r"(?<![^\W_])|(?![^\W_])")  # so that worker-1 is not found in worker-10


def names_with(known: Iterable[tuple[str, str]], pods: Iterable[Pod]) -> tuple[tuple[str, str], ...]:
    """Departed pods are remembered, so that what they left pending is not put down to those that stay."""
    present = {name: pod.name for pod in pods for name in (pod.name, pod.alias) if name}
    departed = ((name, pod) for name, pod in known if name not in present)
    return (*present.items(), *islice(departed, MAX_DEPARTED_PODS))


def running_jobs(inputs: Inputs) -> RunningJobs:
    fleet, known, pods, age = inputs.fleet, inputs.state.jobs.longest, inputs.fleet.pods, inputs.fleet.oldest_pod_age
    live = sorted((held.seconds, held.consumer, held.entries) for held in inputs.queue.held if held.idle <= age)
    oldest = max((seconds for seconds, _, entries in live if entries), default=0)
    longest = max(known or MAX_FIRST_JOB_SECONDS, inputs.job_seconds, live[-1][0] if live else 0)
    at_risk = inputs.settings.wait_for_idle and 2 * longest > min([fleet.grace, *(pod.grace for pod in pods)])
    # Of a job that is far older than any that has ended, nothing can be expected.
    endless = oldest > max(2 * (inputs.state.jobs.curve.longest or 0), MIN_LONG_SECONDS)
    grace = MAX_GRACE_SECONDS if endless else min(max(LONG * longest, MAX_FIRST_JOB_SECONDS), MAX_GRACE_SECONDS)
    names = dict(inputs.state.pod_names if pods else ())  # among short jobs, it is not worth knowing who holds which
    holders = {_pod_named_in(name, names): held for held, name, _ in live if at_risk or longest > MIN_LONG_SECONDS}
    present = {pod: holders[pod] for pod in (None, *(each.name for each in pods)) if pod in holders}
    return RunningJobs(present, grace if at_risk else None)


def until_idle(inputs: Inputs, jobs: RunningJobs) -> Floor | None:
    """While jobs keep coming, any pod may begin one in the moment before it goes."""
    fleet, pods = inputs.fleet, inputs.fleet.pods
    if not (jobs.grace and fleet.cannot_give_time):
        return None
    least, busy = fleet.replicas, [place for place, pod in enumerate(pods, 1) if pod.name in jobs.holders]
    if not any(inputs.state.arrivals.latest) and not inputs.queue.waiting and None not in jobs.holders:
        if not busy or (fleet.removal is Removal.LAST_FIRST and len(pods) >= fleet.replicas):
            least = max(busy, default=0)
        elif fleet.removal is Removal.IDLE_FIRST and all(pods[place - 1].ready for place in busy):
            least = len(busy)  # one that is not ready goes first, whatever its deletion cost
    because = f"A job may outlast the grace period, and a pod can't be given longer: {fleet.cannot_give_time}. Only "
    because += "idle pods go, while no message comes (to lift this wait, raise terminationGracePeriodSeconds, or set "
    return Floor(least, Reason.WAITING_FOR_IDLE, f"{because}scaleDown.waitForIdle to false)")


def _pod_named_in(consumer: str, names: Mapping[str, str]) -> str | None:
    cuts = [match.start() for match in islice(_BOUNDARY.finditer(consumer), MAX_BOUNDARIES if names else 0)]
    found = [part for start, end in combinations(cuts, 2) if (part := consumer[start:end]) in names]
    return names[max(found, key=len)] if found else None
