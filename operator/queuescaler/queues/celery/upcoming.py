"""Groups the tasks whose ETA is within the next half hour."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import groupby

from queuescaler.scaling.sample import Upcoming

_HORIZONS = tuple(round(3 * 1.5**step) for step in range(17))  # seconds from now


def upcoming(etas: Iterable[float], now: float) -> tuple[Upcoming, ...]:
    ahead = sorted(eta - now for eta in etas if 0 < eta - now <= _HORIZONS[-1])
    groups = (list(group) for _, group in groupby(ahead, key=lambda seconds: bisect_left(_HORIZONS, seconds)))
    return tuple(Upcoming(group[0], len(group)) for group in groups)
