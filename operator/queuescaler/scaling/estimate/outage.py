"""Workers that have stopped taking work because nearly all of it fails. They say so in their consumer's name."""

from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import abandoned_entries
from queuescaler.scaling.sample import OUTAGE_SUFFIX, Fleet, Reading


def is_an_outage(queue: Reading, fleet: Fleet, interval: Interval | None, *, was_one: bool) -> bool:
    """While any pod finishes something, it is only the others that are broken, and more pods may well help."""
    reports = [held.consumer.endswith(OUTAGE_SUFFIX) for held in queue.held if held.consumer]
    if not any(reports) or not fleet.ready or abandoned_entries(queue, fleet) >= queue.in_flight:
        return False
    if interval and interval.acknowledged:
        return False
    return was_one or all(reports)  # a pod that starts meanwhile takes a few messages to find out
