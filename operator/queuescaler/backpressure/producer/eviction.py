"""Deletes the oldest waiting entries, and only on proof: that enough newer ones wait, or that they are too old."""

import asyncio
import math
import time
from collections import deque

from redis.exceptions import ResponseError

from queuescaler.backpressure import metrics
from queuescaler.backpressure.link import EVEN_WHEN_FULL, ID_ORDER, Link, Script
from queuescaler.backpressure.producer.bound import FRESH_FOR, sends_per_look
from queuescaler.backpressure.retention import Retention
from queuescaler.backpressure.schema import KEY_FIELD, sent_key
from queuescaler.queues.streams.entries import EntryId

PAGE = 100  # entries that one script reads

_AFTER_THE_CURSOR = """
local groups, cursor = redis.call('EXISTS', KEYS[1]) == 1 and redis.call('XINFO', 'GROUPS', KEYS[1]) or {}
for _, group in ipairs(groups) do
  if group[2] == ARGV[1] then cursor = group[8] end
end
if not cursor then return redis.error_reply('NOGROUP the stream or its group is missing') end
local after = '(' .. (ordered(ARGV[2]) > ordered(cursor) and ARGV[2] or cursor)
"""
_LIST = """
local ids, info = {}, redis.call('XINFO', 'STREAM', KEYS[1])
for place, entry in ipairs(redis.call('XRANGE', KEYS[1], after, '+', 'COUNT', ARGV[3])) do ids[place] = entry[1] end
for place = 1, #info, 2 do
  if info[place] == 'max-deleted-entry-id' then return {ids, cursor, info[place + 1], redis.call('TIME')} end
end
"""
# The cursor is read in the same script, so that no entry can be delivered in between.
_DROP = """
local function in_flight(id)
  for _, group in ipairs(groups) do
    if group[6] > 0 and #redis.call('XPENDING', KEYS[1], group[2], id, id, 1) > 0 then return true end
  end
end
local function forget_key(id, fields)
  for place = 1, #fields, 2 do
    local sent = fields[place] == ARGV[5] and ARGV[6] .. fields[place + 1]
    if sent and redis.call('GET', sent) == id then redis.call('DEL', sent) end
  end
end
local dropped, page = 0, redis.call('XRANGE', KEYS[1], after, '(' .. ARGV[4], 'COUNT', ARGV[3])
for _, entry in ipairs(page) do
  if not in_flight(entry[1]) then
    forget_key(entry[1], entry[2])
    dropped = dropped + redis.call('XDEL', KEYS[1], entry[1])
  end
end
return {dropped, #page == tonumber(ARGV[3]) and page[#page][1]}
"""
_START = EntryId(0, 0)


class Eviction:
    def __init__(
        self, link: Link, retention: Retention, stream: str, group: str, max_waiting: float, max_age: float
    ) -> None:
        self._retention, self._stream, self._group = retention, stream, group
        self._max_waiting, self._max_age = max_waiting, max_age
        self._list = Script(link, EVEN_WHEN_FULL + ID_ORDER + _AFTER_THE_CURSOR + _LIST)
        self._drop = Script(link, EVEN_WHEN_FULL + ID_ORDER + _AFTER_THE_CURSOR + _DROP)
        self._newest: deque[EntryId] = deque(maxlen=int(max_waiting) if math.isfinite(max_waiting) else 0)  # that wait
        self._last_deleted = _START
        self._sent = self._safe_through = 0  # our sends, and how many of them need no look
        self._looked_at = -math.inf
        self._looking = asyncio.Lock()

    async def after_a_send(self) -> None:
        """One look serves all the sends that came before it."""
        self._sent += 1
        ours = self._sent
        async with self._looking:
            if ours > self._safe_through or time.monotonic() - self._looked_at > FRESH_FOR:
                sent, self._looked_at = self._sent, time.monotonic()
                try:
                    await self._drop_before(await self._oldest_to_keep())
                except ResponseError as error:
                    if "NOGROUP" not in str(error):
                        raise
                    await self._retention.create()
                room = min(self._max_waiting - len(self._newest), sends_per_look(self._max_waiting))
                self._safe_through = sent + int(room)

    async def _oldest_to_keep(self) -> EntryId:
        last_deleted, now = await self._list_new_entries()
        if self._newest and self._newest[0] <= last_deleted != self._last_deleted:  # maybe one that we count on
            self._newest.clear()
            last_deleted, now = await self._list_new_entries()
        self._last_deleted = last_deleted
        by_age = EntryId(int(1000 * max(0, now - self._max_age)), 0)
        return max(by_age, self._newest[0] if len(self._newest) == self._newest.maxlen != 0 else _START)

    async def _list_new_entries(self) -> tuple[EntryId, float]:
        """Returns the highest id that was ever deleted, and the server's time."""
        newest, page = self._newest, PAGE if self._newest.maxlen else 1
        while True:
            after = newest[-1] if newest else _START
            ids, cursor, last_deleted, (seconds, micros) = await self._list(
                [self._stream], self._group, str(after), page
            )
            newest.extend(map(EntryId.parse, ids))
            delivered_through = EntryId.parse(cursor)
            while newest and newest[0] <= delivered_through:
                newest.popleft()
            if len(ids) < PAGE:
                return EntryId.parse(last_deleted), int(seconds) + int(micros) / 1e6

    async def _drop_before(self, oldest_to_keep: EntryId) -> None:
        after = str(_START) if oldest_to_keep > _START else None
        while after:
            dropped, after = await self._drop(
                [self._stream], self._group, after, PAGE, str(oldest_to_keep), KEY_FIELD, sent_key(self._stream, "")
            )
            metrics.DROPPED.labels(self._stream).inc(dropped)
        while self._newest and self._newest[0] < oldest_to_keep:
            self._newest.popleft()
