"""Tells a pod that is finishing its last job from one whose worker never heard SIGTERM."""

from collections.abc import Iterator
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Effect, Reading


class Lingering(NamedTuple):
    pod: str
    is_idle: bool  # so it can be ended
    message: str


class Finishing:
    def __init__(self) -> None:
        self._took_more: set[str] = set()

    def lingering(self, report: Report) -> Iterator[Lingering]:
        """Those that have outlasted their own grace period, and hold no job from before its end."""
        queue, holders = report.sample.queue, report.decision.jobs.holders
        pods = [pod for pod in report.sample.fleet.pods or () if pod.overstay]
        if not isinstance(queue, Reading) or queue.blind or any(each.effect is Effect.HOLDS for each in queue.remarks):
            return
        self._took_more = {
            pod.name
            for pod in pods
            if pod.name in self._took_more or holders.get(pod.name, pod.overstay) < pod.overstay
        }
        # With NOACK no job shows, and a Celery worker that has heard SIGTERM no longer shows its own.
        every_job_shows = report.decision.estimates.longest_job and not report.spec.redis.celery
        for pod in pods:
            ages = [holders[each] for each in (pod.name, None) if each in holders]
            if (every_job_shows or pod.name in self._took_more) and max(ages, default=0) < pod.overstay:
                message = (
                    f"{pod.name} is still running {show(pod.grace + pod.overstay)} after SIGTERM, with no job from "
                )
                message += "before. Its worker must handle SIGTERM, and a shell must start it with exec. "
                yield Lingering(pod.name, not ages, f"{message}It is ended once it holds nothing.")
