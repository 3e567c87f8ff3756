"""Tells a pod that is finishing its last job from one whose worker never heard SIGTERM."""

from collections.abc import Iterator
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Effect, Pod, Reading

UNSEEN_FOR = 600.0  # seconds, for a pod of which nothing can be told


class Lingering(NamedTuple):
    pod: Pod
    is_done: bool  # with the jobs that it had; if not, that only seems so
    is_idle: bool  # at this sample
    message: str


class Finishing:
    def __init__(self, lag: float | None = None) -> None:
        """A pod that has exited may be listed for `lag` seconds more."""
        self._lag = lag
        self._took_more: set[str] = set()

    def lingering(self, report: Report) -> Iterator[Lingering]:
        """Those that have outlasted their own grace period, and hold no job from before its end.

        `overstay` is the time since that end. The holder `None` is any worker whose pod can't be told.
        """
        queue, holders = report.sample.queue, report.decision.jobs.holders
        pods = [pod for pod in report.sample.fleet.pods if pod.overstay]
        if not isinstance(queue, Reading) or queue.blind or any(each.effect is Effect.HOLDS for each in queue.remarks):
            return
        self._took_more = {
            pod.name
            for pod in pods
            if pod.name in self._took_more or holders.get(pod.name, pod.overstay) < pod.overstay
        }
        # With NOACK no job shows, and a Celery worker that has heard SIGTERM no longer shows its own.
        longest = report.decision.estimates.longest_job
        for pod in pods:
            ages = [holders[each] for each in (pod.name, None) if each in holders]
            may_have_exited = self._lag is not None and pod.overstay < (longest or 0) + self._lag
            can_tell = (longest and not report.spec.redis.celery and not may_have_exited) or pod.name in self._took_more
            is_done = can_tell and max(ages, default=0) < pod.overstay
            if is_done or (pod.name not in holders and pod.overstay > max(2 * (longest or 0), UNSEEN_FOR)):
                message = (
                    f"{pod.name} is still running {show(pod.grace + pod.overstay)} after SIGTERM, and seems to have "
                )
                message += "no job from before. Its worker must exit on SIGTERM, and a shell must start it with exec."
                yield Lingering(pod, bool(is_done), bool(is_done and not ages), message)
