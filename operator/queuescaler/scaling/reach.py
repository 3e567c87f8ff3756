"""Sets aside the messages that wait for something other than a pod. No pod is bought for those."""

import math
from collections.abc import Collection
from dataclasses import replace

from queuescaler.scaling.sample import QueueKey, Reading


def within_reach(queue: Reading, unread: Collection[QueueKey]) -> Reading:
    """Moves them from `waiting` to `claimed`: those that a worker has taken, or a limit holds back, or nobody reads."""
    if not (queue.claimed or unread or any(each.allowance for each in queue.by_queue().values())):
        return queue
    parts = {
        key: _without(
            each, each.waiting if key in unread or (each.allowance and each.allowance.reached) else each.claimed
        )
        for key, each in queue.by_queue().items()
    }
    shares = tuple(share._replace(reading=parts.get(share[:2])) for share in queue.shares if len(queue.shares) > 1)
    total = _without(queue, sum(each.claimed for each in parts.values()))
    return replace(total, shares=shares, deaf=0 if unread else queue.deaf)  # a worker may well leave such a queue alone


def allowed_rate(queue: Reading, slot_rate: float, drain_time: float) -> float | None:
    """What the library's limit lets through, if that is too little to begin the waiting messages in time."""
    rate, concurrency, reached = queue.allowance or (None, None, False)
    most = min(rate or math.inf, (concurrency or 0) * slot_rate or math.inf)
    return most if most < math.inf and queue.waiting > (0 if reached else most * drain_time) else None


def _without(queue: Reading, messages: int) -> Reading:
    age = queue.oldest_age if queue.waiting > messages else None
    return replace(queue, waiting=queue.waiting - messages, claimed=messages, oldest_age=age)
