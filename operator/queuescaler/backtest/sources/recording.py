"""The history in a recording, which says how many messages arrived between each sample and the next."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from random import Random

from queuescaler.backtest import BacktestError
from queuescaler.backtest.history import Cut, History, Source, Spool, at_random, warnings_of_cuts
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import Reading, Sample

MAX_ARRIVAL_RATE = 2e6  # messages a second; more than a Redis can take


def read_recording(samples: Iterable[Sample], seconds: float) -> History:
    """The last `seconds` that were recorded. Time in which the arrivals are not known is left out, and is not idle."""
    times, cuts, random = Spool(), list[Cut](), Random("arrivals")
    starts, replicas = Spool(), Spool()  # of each interval in which something arrived
    for interval, ready in _intervals(samples):
        left_out = cuts[-1].total if cuts else 0
        start = interval.end - interval.seconds - left_out
        if not (interval.arrivals_are_known and interval.before.epoch == interval.after.epoch):
            cuts.append(Cut(start, left_out + interval.seconds))
        elif interval.arrivals > MAX_ARRIVAL_RATE * max(1, interval.seconds):
            raise BacktestError(
                f"In the recording, `arrived` leaps by {interval.arrivals:,} at time {interval.end}. "
                "If the counter began anew there, give that sample and the later ones another `epoch`."
            )
        elif interval.arrivals:
            start = max(start, times[-1]) if times else start  # rounding must not put a message out of order
            times.extend(at_random(start, start + interval.seconds, interval.arrivals, random))
            starts.extend([start])
            replicas.extend([ready])
    if not times:
        raise BacktestError("No message arrives in the recording. Record for longer, while there is traffic.")
    first = bisect_left(times, times[-1] - seconds)
    source = Source(
        "the recording",
        is_unix_time=1e9 < times[first] < 1e10,
        cuts=cuts,
        replicas=int(replicas[bisect_right(starts, times[first]) - 1]),
        warnings=warnings_of_cuts("The recording has", cuts, times[first], times[-1]),
    )
    return History(times.read(first), source)


def _intervals(samples: Iterable[Sample]) -> Iterator[tuple[Interval, int]]:
    """From each reading to the next, over any samples that failed, with the pods that were ready at its start."""
    last: tuple[float, Reading, int] | None = None
    for sample in samples:
        if isinstance(sample.queue, Reading):
            if last:
                time, queue, ready = last
                yield Interval(sample.time, sample.time - time, queue, sample.queue), ready
            last = sample.time, sample.queue, sample.fleet.ready
