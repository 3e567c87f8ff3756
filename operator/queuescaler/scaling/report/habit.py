"""Whether workers keep messages in a buffer, judged by how much each holds. The sampler sees more, but not all.

A worker that runs a whole read at once, and acknowledges singly, looks like one that works through it in turn.
"""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median_high
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import Held, Reading
from queuescaler.scaling.settings import RETRY_SECONDS

MIN_SIGNS, MEMORY_TROUGHS, MEMORY_REFILLS = 2, 5, 20
# A worker with no buffer refills each slot as it comes free, so what it holds under a backlog is level.
JUMP = 1.25
UNEVEN = 0.25  # of the refills


class Refills(NamedTuple):
    """The shares of the latest refills, under a backlog, that left a worker with more than before, or with less."""

    rises: float = 0.0
    falls: float = 0.0

    def learn(self, interval: Interval, before: Counter[str], after: Counter[str], *, shared: bool) -> "Refills":
        rises, falls = self
        if interval.backlogged and interval.read_partly_acknowledged:
            for name in before.keys() & {
                held.consumer for held in interval.after.held if held.seconds < interval.seconds
            }:
                rises += ((after[name] > before[name] + 1) - rises) / MEMORY_REFILLS
                # Under a name that pods share, new pods look like rises. So there it takes falls too.
                falls += ((after[name] < before[name] or not shared) - falls) / MEMORY_REFILLS
        return Refills(rises, falls)


class ReadingHabit(NamedTuple):
    overlapped_at: float = -math.inf  # when a worker last held two reads at once
    signs_of_turns: int = 0  # that a worker finishes one read before it takes another
    one_slot: bool = False  # messages have waited while each worker held only one read
    troughs: tuple[int, ...] = ()  # what workers held when, with messages waiting, they took many more
    trough_at: float = -math.inf
    refills: Refills = Refills()
    most_pods: tuple[int, float] = (0, 0.0)  # lately, and when. Those that were removed may still hold entries

    @property
    def works_in_turn(self) -> bool:
        """One slot works through each read, whether a worker has one slot or many."""
        return self.signs_of_turns >= MIN_SIGNS or (min(self.refills) > UNEVEN and not self.troughs)

    def learn(self, interval: Interval, pods: int) -> "ReadingHabit":
        before, after, time = _holdings(interval.before), _holdings(interval.after), interval.end
        troughs, shared = self.troughs if time - self.trough_at < RETRY_SECONDS else (), len(after) == 1 < pods
        refills = self.refills.learn(interval, before, after, shared=shared)
        most_pods = (
            (pods, time) if pods >= self.most_pods[0] or time - self.most_pods[1] > RETRY_SECONDS else self.most_pods
        )
        learned = self._replace(troughs=troughs, refills=refills, most_pods=most_pods)
        if len(interval.after.held) <= max(len(after), pods):
            one_slot = self.one_slot or (len(after) > 0 and (interval.after.oldest_age or 0) > 1)
            has_other_work = one_slot or interval.after.waiting or interval.delivered
            # What several pods took at one moment, under one name, looks like one read.
            one_read = not shared or interval.after.in_flight > most_pods[0]
            sign = time - self.overlapped_at > RETRY_SECONDS and has_other_work and one_read
            signs = self.signs_of_turns + bool(sign and interval.read_partly_acknowledged)
            return learned._replace(signs_of_turns=signs, one_slot=one_slot)
        new, reads = [], Counter(held.consumer for held in interval.before.held)
        if (interval.before.oldest_age or 0) > 1 and len(after) >= pods:  # with a shared name, a new pod is a jump
            # A worker with many small reads has a slot for each, and no buffer in common.
            new = [held for name, held in before.items() if after[name] >= JUMP * held + 2 and held > 2 * reads[name]]
        troughs, trough_at = (*troughs, *new)[-MEMORY_TROUGHS:], time if new else self.trough_at
        return learned._replace(
            overlapped_at=time, signs_of_turns=0, one_slot=False, troughs=troughs, trough_at=trough_at
        )

    def beyond_the_slots(self, queue: Reading) -> Iterator[Held]:
        """For workers that run several at once, and hold more than that: the newest are in the buffer."""
        if not self.troughs:
            return
        holdings, slots = _holdings(queue), median_high(self.troughs)
        for held in sorted(queue.held, key=lambda each: each.seconds):
            if (entries := min(held.entries - 1, holdings[held.consumer] - slots)) > 0:
                yield held._replace(entries=entries)
            holdings[held.consumer] -= held.entries


def _holdings(queue: Reading) -> Counter[str]:
    holdings: Counter[str] = Counter()
    for held in queue.held:
        if held.consumer:
            holdings[held.consumer] += held.entries
    return holdings
