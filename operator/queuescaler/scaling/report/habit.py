"""Whether workers keep messages in a buffer, judged by how much each holds. The sampler sees more, but not all."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median_high
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import Held, Reading
from queuescaler.scaling.settings import RETRY_SECONDS

MIN_SIGNS, MEMORY_TROUGHS = 2, 5
JUMP = 1.25  # a worker with no buffer refills each slot as it comes free, so what it holds under a backlog is level


class ReadingHabit(NamedTuple):
    overlapped_at: float = -math.inf  # when a worker last held two reads at once
    signs_of_turns: int = 0  # that a worker finishes one read before it takes another
    troughs: tuple[int, ...] = ()  # what workers held when, with messages waiting, they took many more
    trough_at: float = -math.inf

    @property
    def works_in_turn(self) -> bool:
        return self.signs_of_turns >= MIN_SIGNS

    def learn(self, interval: Interval, pods: int) -> "ReadingHabit":
        before, after, time = _holdings(interval.before), _holdings(interval.after), interval.end
        troughs = self.troughs if time - self.trough_at < RETRY_SECONDS else ()
        if len(interval.after.held) <= max(len(after), pods):
            has_other_work = interval.after.waiting or interval.delivered
            sign = time - self.overlapped_at > RETRY_SECONDS and has_other_work and interval.read_partly_acknowledged
            return self._replace(signs_of_turns=self.signs_of_turns + bool(sign), troughs=troughs)
        new = []
        if (interval.before.oldest_age or 0) > 1 and len(after) >= pods:  # with a shared name, a new pod is a jump
            new = [held for name, held in before.items() if after[name] >= JUMP * held + 2]
        return ReadingHabit(time, 0, (*troughs, *new)[-MEMORY_TROUGHS:], time if new else self.trough_at)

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
