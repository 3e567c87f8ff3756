"""The history in Prometheus's counters, which say how many messages arrived between each scrape and the next."""

import json
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from random import Random

from queuescaler.backtest import BacktestError
from queuescaler.backtest.history import Cut, History, Source, Spool, at_random, warnings_of_cuts
from queuescaler.backtest.sources.prometheus import LONGEST_QUERY, Labels, Prometheus, QueryError, Series, pages
from queuescaler.resource.durations import show
from queuescaler.scaling.decision import several

LONGEST_SPAN = 744 * 3600  # so that the survey's step stays within the five minutes that Prometheus looks back
SURVEY_POINTS, POINTS = 10_000, 44_000  # a week is read in steps of 14 s
MAX_MESSAGES = 200_000_000
USUAL_SCRAPE_SECONDS = 60
GAP_SCRAPES, MIN_GAP_SECONDS = 3, 30
GAUGE_FALLS, GAUGE_SHARE = 3, 0.1  # so many falls, and such a share of all changes, are not restarts
_RAW = "Give --arrivals the raw counters, with no rate(), increase() or sum()."


def own_counter(namespace: str, name: str) -> str:
    return f"queuescaler_arrived_messages_total{{namespace={json.dumps(namespace)},name={json.dumps(name)}}}"


def read_counters(
    prometheus: Prometheus, query: str, seconds: float, now: float, progress: Callable[[float], None]
) -> History:
    """The `seconds` up to `now`. Each series is followed by itself, since a sum would hide its restarts."""
    if seconds > LONGEST_SPAN:
        raise BacktestError(f"With --prometheus, --last must be at most {show(LONGEST_SPAN)}.")
    if not query.strip() or len(query) > LONGEST_QUERY:
        raise BacktestError(f"--arrivals must be a query of up to {LONGEST_QUERY:,} characters.")
    start, end = _extent(prometheus, query, math.floor(now - seconds), math.ceil(now))
    step, rises = math.ceil((end - start) / POINTS), _Rises()
    for page in pages(start, end, step):
        found, scrape_times = prometheus.query_range(query, page), _scrape_times(prometheus, query, page)
        for series in found:
            rises.add(series, scrape_times.get(series.labels, {}))
        progress((page[-1] - start) / (end - start))
    rises.finish()
    if not 0 < rises.total <= MAX_MESSAGES:
        raise BacktestError(
            f"The counters rose by {rises.total:,} in the last {show(seconds)}, and from 1 to {MAX_MESSAGES:,} "
            "messages can be played. Check that they count messages, or change --last."
        )
    return _history(rises, step, list(prometheus.warnings))


def _extent(prometheus: Prometheus, query: str, start: int, end: int) -> tuple[int, int]:
    """A first, coarse look, so that a short history is read in short steps."""
    step, first, last = math.ceil((end - start) / SURVEY_POINTS), math.inf, -math.inf
    # A first trial may be over within one step, so the last hour is looked at closely.
    for page in (*pages(start, end, step), *pages(max(start, end - 3600), end, 2)):
        for series in prometheus.query_range(query, page):
            if times := [time for time, _ in series.values if page[0] <= time <= page[-1]]:
                first, last = min(first, times[0]), max(last, times[-1])
    if first > last:
        raise BacktestError(
            f"Prometheus has nothing for {query} in the last {show(end - start)}. Check the name and the labels. "
            "If the operator has not watched this queue, name a counter of your own with --arrivals."
        )
    return max(start, int(first) - step), min(end, int(last) + step)


def _scrape_times(prometheus: Prometheus, query: str, page: range) -> dict[Labels, dict[float, float]]:
    """A step repeats the last scrape's value. Taken at the step's time, each scrape would look like a burst."""
    try:  # the query has been parsed alone, so it is one whole expression; the new line ends any comment
        found = prometheus.query_range(f"timestamp({query}\n)", page)
    except QueryError:  # as when two series differ only in their names
        return {}
    # Of a computed series, timestamp() gives only the step's own time.
    return {each.labels: {time: at for time, at in each.values if time - 3600 < at < time} for each in found}


@dataclass(slots=True)
class _Counter:
    name: str  # empty if the series is computed, as by sum()
    first: tuple[float, int]
    time: float
    value: int
    changes: int = 0
    falls: int = 0

    def rise_to(self, time: float, value: int) -> int:
        before, self.time, self.value = self.value, time, value
        self.changes += value != before
        if value >= before:
            return value - before
        if not self.name and value > before / 10:
            raise BacktestError(f"The query falls from {before:,} to {value:,}, as a gauge or a sum does. {_RAW}")
        # What is named like a counter may restart often, so long as it starts low.
        self.falls += value > before / 2 or not self.name.endswith(("_total", "_count"))
        return value


class _Rises:
    """From each scrape to the next, in each series: when, until when, and by how much."""

    def __init__(self) -> None:
        self.counters: dict[Labels, _Counter] = {}
        self.intervals: Counter[int] = Counter()  # by their length in seconds
        self.total = self._largest = 0
        self.has_scrape_times = False
        self._spool = Spool()

    def __iter__(self) -> Iterator[tuple[float, float, float]]:
        return zip(*[self._spool.read()] * 3, strict=True)

    @property
    def scrape_seconds(self) -> int:
        return max(self.intervals, key=self.intervals.__getitem__, default=1)

    def add(self, series: Series, scrape_times: Mapping[float, float]) -> None:
        key, rises = frozenset(series.metric.items()), list[float]()
        counter = self.counters.get(key)
        # With no scrape times, a value that repeats is probably the same scrape.
        same_scrape = 0 if scrape_times else USUAL_SCRAPE_SECONDS
        self.has_scrape_times |= bool(scrape_times)
        for step_time, value in series.values:
            time = scrape_times.get(step_time, step_time)
            if not math.isfinite(value):
                continue
            if value < 0 or not value.is_integer():
                raise BacktestError(f"The query gives {value:g}, so it is a rate or a gauge, and not a counter. {_RAW}")
            if not counter:
                name = series.metric.get("__name__", "")
                counter = self.counters[key] = _Counter(name, (time, int(value)), time, int(value))
            since = counter.time
            if time <= since + (same_scrape if value == counter.value else 0):
                continue
            rise = counter.rise_to(time, int(value))
            self.total, self._largest = self.total + rise, max(self._largest, rise)
            self.intervals[max(1, round(time - since))] += 1
            rises += since, time, rise
        self._spool.extend(rises)

    def finish(self) -> None:
        """A new pod's counter began at zero just before its first scrape. One that appears with more is not new."""
        began, scrape = min((each.first[0] for each in self.counters.values()), default=0), self.scrape_seconds
        for counter in self.counters.values():
            if counter.falls >= max(GAUGE_FALLS, GAUGE_SHARE * counter.changes):
                raise BacktestError(
                    f"The query falls in {counter.falls:,} of its {counter.changes:,} changes, so it is a gauge, and "
                    "not a counter. A queue's length does not say what arrived: give --arrivals a count of messages."
                )
            time, value = counter.first
            if time - scrape > began and 0 < value <= 2 * max(1, self._largest):
                self.total += value
                self._spool.extend((time - scrape, time, value))


def _history(rises: _Rises, step: int, warnings: list[str]) -> History:
    """Counts the messages in each step, so that the series need no merging."""
    start, end = min(since for since, _, _ in rises), max(until for _, until, _ in rises)
    scrape, steps, random = rises.scrape_seconds, int((end - start) / step) + 1, Random("arrivals")
    gap = max(MIN_GAP_SECONDS if rises.has_scrape_times else 2 * USUAL_SCRAPE_SECONDS, GAP_SCRAPES * scrape)
    counts, counted, scraped = [0] * steps, bytearray(steps), bytearray(steps)
    for since, until, messages in rises:
        first, last = (since - start) / step, (until - start) / step
        for _ in range(int(messages)):
            counts[int(first + (last - first) * random.random())] += 1
        covered = b"\1" * (int(last) + 1 - int(first))
        counted[int(first) : int(last) + 1] = covered
        if until - since <= gap:
            scraped[int(first) : int(last) + 1] = covered

    cuts, cut_at = list[Cut](), list[int]()
    for stretch in _unmarked(counted, gap / step):
        before = cuts[-1].total if cuts else 0
        cuts.append(Cut(start + stretch.start * step - before, before + len(stretch) * step))
        cut_at.append(stretch.start)

    def times() -> Iterator[float]:
        for number, count in enumerate(counts):
            passed = bisect_right(cut_at, number)
            since = start + number * step - (cuts[passed - 1].total if passed else 0)
            yield from at_random(since, since + step, count, random)

    warnings += warnings_of_cuts("The counters have", cuts, start, end)
    if not all(counter.name for counter in rises.counters.values()):
        warnings.append(f"The query is computed, so a series that restarts or joins can pass for a burst. {_RAW}")
    if bridged := _unmarked(bytearray(seen or not known for seen, known in zip(scraped, counted, strict=True)), 1):
        warnings.append(
            f"The scrapes have {several(len(bridged), 'gap')}, {show(step * sum(map(len, bridged)))} in all. What the "
            "counters rose by meanwhile is spread over that time, which hides any burst in it."
        )
    assumption = (
        f"Arrivals are the rise of {len(rises.counters):,} series, read every {show(scrape)} and placed at random in "
        "between. A burst that is shorter than the scrape interval is hidden, so more may really be late."
    )
    return History(times(), Source("Prometheus", cuts=cuts, warnings=warnings, assumptions=[assumption]))


def _unmarked(marks: bytearray, least: float) -> list[range]:
    return [range(*found.span()) for found in re.finditer(b"\0+", marks) if len(found[0]) >= least]
