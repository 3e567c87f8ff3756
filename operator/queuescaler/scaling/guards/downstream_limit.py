"""Pods that slow each other down are never a reason for more."""

import math

from queuescaler.scaling.bounds import Cap
from queuescaler.scaling.decision import Reason, figure
from queuescaler.scaling.estimate.limit import patience, shortest_trial
from queuescaler.scaling.estimate.throughput import TRIAL_JOBS, pods, throughput
from queuescaler.scaling.guards.growth import STEP
from queuescaler.scaling.inputs import Inputs


def until_growth_has_paid(inputs: Inputs) -> Cap | None:
    """A fleet that is falling behind or speeding up may try one step more, which shows whether pods still help."""
    state, sizes = inputs.state, inputs.state.experiment.sizes
    at_the_most = inputs.current >= inputs.settings.max_replicas  # which is then the reason to give
    if state.experiment.limit or at_the_most or not sizes.is_crowded():
        return None
    latest, job = sizes.latest, state.jobs.holding_time or 0
    judged = (latest.events >= TRIAL_JOBS and latest.seconds >= shortest_trial(job)) or latest.seconds > patience(job)
    promising = throughput(latest) < inputs.arrival_rate.mean or (
        latest.seconds > patience(job) / 2 and sizes.is_rising()
    )
    most = math.ceil(STEP * pods(latest)) if judged and promising and not state.startup.on_their_way(inputs.time) else 0
    because = f"Pods did {figure(sizes.uncrowded.rate)}/s each before more came, and it is not clear that those help"
    return Cap(max(inputs.current, most), Reason.LEARNING, because)


def at_the_limit(inputs: Inputs) -> Cap | None:
    limit = inputs.state.experiment.limit
    if limit is None:
        return None
    because = f"{limit.tried} pods did only {figure(limit.throughput)}/s, which {limit.replicas} can do"
    return Cap(limit.replicas, Reason.SCALING_INEFFECTIVE, because)
