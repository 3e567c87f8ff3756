"""The traffic to play: when each message arrived, and how large a job it is taken to be."""

import math
import os
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from random import Random
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import several

JOB_SPREAD = 0.5  # σ of the logarithm of the jobs' lengths, which Redis does not record
CHUNK = 8192  # numbers that a spool reads or writes at once
_BYTES = array("d").itemsize


class Cut(NamedTuple):
    """A stretch that was not recorded, and is left out."""

    at: float  # on the source's clock, less all that was left out before
    total: float  # seconds left out, with the earlier cuts


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    is_unix_time: bool = True
    cuts: Sequence[Cut] = ()
    shares: Mapping[str, float] = field(default_factory=dict)  # of the messages, by stream, where that is known
    replicas: int | None = None  # at the first message, where that is known
    warnings: Sequence[str] = ()
    assumptions: Sequence[str] = ()


class History:
    """Its times are seconds from the first message."""

    def __init__(self, times: Iterable[float], source: Source) -> None:
        """`times` are in order, on the source's clock. There is at least one."""
        self.source = source
        rest, random = iter(times), Random("job sizes")  # the same jobs for every row, and in every run
        self._origin = origin = next(rest)
        self._times = Spool(time - origin for time in chain([origin], rest))
        self.count, self.seconds = len(self._times), self._times[-1]
        self._sizes = Spool(math.exp(random.gauss(-(JOB_SPREAD**2) / 2, JOB_SPREAD)) for _ in range(self.count))

    def messages(self, skip: int = 0) -> Iterator[tuple[float, float]]:
        """Each arrival, and its job's length as a multiple of the mean."""
        return zip(self._times.read(skip), self._sizes.read(skip), strict=True)

    def source_time(self, seconds: float) -> float:
        time, cuts = self._origin + seconds, self.source.cuts
        passed = bisect_right(cuts, time, key=lambda cut: cut.at)
        return time + (cuts[passed - 1].total if passed else 0)


def at_random(start: float, end: float, count: int, random: Random) -> Iterator[float]:
    """In order, with no sorting: each is the earliest of those that are left."""
    for left in range(count, 0, -1):
        start += (end - start) * (1 - random.random() ** (1 / left))
        yield start


def warnings_of_cuts(subject: str, cuts: list[Cut], start: float, end: float) -> list[str]:
    before, within = [cut for cut in cuts if cut.at < start], [cut for cut in cuts if start <= cut.at < end]
    if not within:
        return []
    seconds = within[-1].total - (before[-1].total if before else 0)
    return [
        f"{subject} {several(len(within), 'gap')} in which the arrivals are not known, {show(seconds)} in all. "
        "That time is left out, and the rest is played end to end."
    ]


class Spool:
    """A list of numbers in a temporary file, so that a long history needs no more memory than a short one."""

    def __init__(self, numbers: Iterable[float] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._length = 0
        self.extend(numbers)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> float:
        return self._chunk(range(self._length)[index], 1)[0]

    def extend(self, numbers: Iterable[float]) -> None:
        rest = iter(numbers)
        while chunk := array("d", islice(rest, CHUNK)):
            self._file.write(chunk)
            self._length += len(chunk)

    def read(self, start: int = 0) -> Iterator[float]:
        """Any number of readers may be under way at once."""
        return chain.from_iterable(self._chunk(index, CHUNK) for index in range(start, self._length, CHUNK))

    def _chunk(self, index: int, count: int) -> "array[float]":
        self._file.flush()
        return array("d", os.pread(self._file.fileno(), count * _BYTES, index * _BYTES))
