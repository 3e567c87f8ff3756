"""How well an autoscaler did."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from queuescaler.simulation.world import World


class Score(NamedTuple):
    late: float  # share of messages that were not begun within the drain time, including those that were lost
    cost: float  # pod time over the least that the work needs
    starts: float
    mean_wait: float
    longest_wait: float
    killed: float  # messages in progress when a removed pod's grace period ended
    messages: float
    pod_seconds: float


def score_of(world: World) -> Score:
    """A message that still waits counts with its wait so far, so that leaving it there earns nothing."""
    ledger, stream, cluster = world.ledger, world.stream, world.cluster
    unbegun = (*stream.waiting, *(entry for entry in stream.pending.values() if not entry.begun))
    read_with_noack = (
        entry
        for pod in cluster.pods + cluster.terminating
        for entry in pod.buffer
        if entry.sequence not in stream.pending
    )
    waits = [world.now - entry.arrived_at for entry in (*unbegun, *read_with_noack)]
    late = ledger.late + sum(wait > ledger.drain_time for wait in waits) + stream.trimmed + ledger.dropped
    return Score(
        late=late / max(1, stream.added),
        cost=cluster.pod_seconds / ledger.work_seconds if ledger.work_seconds else float("inf"),
        starts=cluster.starts,
        mean_wait=(ledger.total_wait + sum(waits)) / max(1, ledger.begun + len(waits)),
        longest_wait=max([ledger.longest_wait, *waits]),
        killed=ledger.killed,
        messages=stream.added,
        pod_seconds=cluster.pod_seconds,
    )


def mean_score(scores: Sequence[Score]) -> Score:
    return Score(*map(fmean, zip(*scores, strict=True)))
