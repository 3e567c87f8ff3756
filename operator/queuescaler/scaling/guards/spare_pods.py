"""Pods that are kept beyond the need."""

from queuescaler.resource.durations import show
from queuescaler.scaling.bounds import Floor
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.formula import pods_at_utilization, whole_pods
from queuescaler.scaling.inputs import Inputs

HEADROOM_PERCENT = 5  # of the load, for each drain time that a start takes
MAX_HEADROOM_PERCENT = 30


def target_utilization(inputs: Inputs) -> Floor | None:
    percent = inputs.settings.target_utilization
    if percent is None or inputs.service_rate is None:
        return None
    least = whole_pods(pods_at_utilization(inputs.arrival_rate.mean, inputs.service_rate.mean, percent))
    return Floor(least, Reason.TARGET_UTILIZATION, f"targetUtilization is {percent}%")


def headroom_for_slow_starts(inputs: Inputs) -> Floor | None:
    """A pod that takes longer to start than a message may wait comes too late: it has to be there already."""
    drain_times = inputs.startup / inputs.settings.drain_time
    if drain_times <= 1 or inputs.service_rate is None:
        return None
    percent = min(round(HEADROOM_PERCENT * drain_times), MAX_HEADROOM_PERCENT)
    least = whole_pods((1 + percent / 100) * inputs.arrival_rate.mean / inputs.service_rate.mean)
    because = f"A start takes {show(inputs.startup)}, longer than drainTime, and needs {percent}% of headroom"
    return Floor(least, Reason.HEADROOM, because)
