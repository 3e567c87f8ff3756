"""One reader's ear on the heartbeats: our workers, and how far their silence can be trusted."""

import math
import re
import time

from redis.asyncio import Redis

from queuescaler.queues.celery import remarks
from queuescaler.queues.celery.keys import Keys
from queuescaler.queues.celery.messages import Heartbeat
from queuescaler.queues.celery.subscription import Subscription
from queuescaler.queues.celery.workers import BEAT_SECONDS, Workers
from queuescaler.scaling.sample import Remark

ROUND_SECONDS = 1.25 * BEAT_SECONDS  # in which every worker is heard
MAX_READINGS_UNSUBSCRIBED = 15  # and not seconds, which also pass while Redis is down


class Hearing:
    def __init__(self, keys: Keys, nodes: re.Pattern[str]) -> None:
        self._keys, self._nodes = keys, nodes
        self._subscription: Subscription | None = None
        self._joined_at = math.inf
        self._taken_unheard_at = -math.inf
        self._readings_unsubscribed = 0
        self.workers = Workers()

    @property
    def is_new(self) -> bool:
        """A worker may not have had its turn yet."""
        return self._listening and time.monotonic() < self._joined_at + 2 * ROUND_SECONDS

    @property
    def _listening(self) -> bool:
        if not self._subscription or self._subscription.refused:
            return False
        return time.monotonic() < max(self._joined_at, self._subscription.since) + ROUND_SECONDS

    async def follow(self, client: Redis) -> None:
        """After a failover the client is another, while the workers and their counts are the same."""
        pool = client.connection_pool
        if self._subscription and self._subscription.pool is pool:
            return
        await self.aclose()
        channels = self._keys.channels(pool.connection_kwargs.get("db", 0))
        self._subscription, self._joined_at = Subscription.join(pool, channels, self._hear), time.monotonic()

    async def aclose(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            await subscription.leave(self._hear)

    def saw_redis_answer(self) -> None:
        subscribed = self._subscription is not None and self._subscription.since < math.inf
        self._readings_unsubscribed = 0 if subscribed else self._readings_unsubscribed + 1

    def saw_tasks_taken(self, now: float) -> None:
        if now - self.workers.heard_at > 2 * ROUND_SECONDS:
            self._taken_unheard_at = now

    def doubt(self, now: float) -> Remark | None:
        if self._subscription and self._subscription.refused:
            return remarks.REFUSED
        if self._readings_unsubscribed > MAX_READINGS_UNSUBSCRIBED:
            return remarks.UNANSWERED
        if self._listening:
            return remarks.LISTENING
        if self._taken_unheard_at > self.workers.heard_at:
            return remarks.UNHEARD
        if self.workers.heard_at == -math.inf:
            return remarks.NEVER_HEARD
        return remarks.SILENT if self.workers.silent(now) else None

    def _hear(self, beat: Heartbeat) -> None:
        if self._nodes.fullmatch(beat.node):
            self.workers.hear(beat, time.monotonic())
