"""What a backtest found."""

from collections.abc import Sequence
from typing import NamedTuple

OURS, KEDA = "QueueScaler", "KEDA"


class Point(NamedTuple):
    """The stretch since the point before."""

    time: float
    pods: float  # the mean
    wait: float  # the longest


class Row(NamedTuple):
    scaler: str
    drain_time: float
    late_percent: float
    pod_hours: float
    pod_starts: int
    longest_wait: float
    start_replicas: int
    trace: Sequence[Point]
    unfinished: int = 0  # messages, when the span ended


class Comparison(NamedTuple):
    messages: int
    seconds: float  # that every row's pod-hours cover, from the first message
    rows: Sequence[Row]  # for each drain time: ours, the fixed fleet, and KEDA if asked for
