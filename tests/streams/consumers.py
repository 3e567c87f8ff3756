"""A consumer's habits on virtual time, as the sampler would see them."""

import heapq
import math
from typing import NamedTuple

from queuescaler.queues.streams.deliveries import Deliveries, Holdings, Pending
from queuescaler.queues.streams.entries import EntryId

ORIGIN = 1_800_000_000
INTERVAL = 2.0


class Job(NamedTuple):
    delivered: float
    begun: float
    acknowledged: float  # infinite if it never is
    consumer: str = "worker"


class Seen(NamedTuple):
    time: float
    holdings: Holdings
    not_begun: int  # the truth


def one_read(at, lengths, slots=math.inf, fails=lambda: False, consumer="worker"):
    jobs, free_at = [], [at] * min(slots, len(lengths))
    for length in lengths:
        begun = heapq.heappop(free_at)
        heapq.heappush(free_at, begun + length)
        jobs.append(Job(at, begun, math.inf if fails() else begun + length, consumer))
    return jobs


def watch(jobs, until, phase=0.0):
    """Samples from before time 0. Each message arrives as it is delivered."""
    deliveries, seen = Deliveries(), []
    entries = sorted((EntryId(round((ORIGIN + job.delivered) * 1000), place), job) for place, job in enumerate(jobs))
    for step in range(-1, math.ceil(until / INTERVAL)):
        now = (step + phase) * INTERVAL
        held = [(entry, job) for entry, job in entries if job.delivered <= now < job.acknowledged]
        pending = [Pending(entry, job.consumer, now - job.delivered) for entry, job in held]
        seen.append(Seen(now, deliveries.update(ORIGIN + now, pending), sum(job.begun > now for _, job in held)))
    return seen
