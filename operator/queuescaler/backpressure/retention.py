"""Creates a stream, and trims the entries that every group has finished.

How many to keep is stored beside the stream, so that all its producers and workers agree. A stream that someone else
made has no such number, and keeps everything.
"""

import logging
import math
import time

from queuescaler.backpressure.link import EVEN_WHEN_FULL, ID_ORDER, REDIS_FAILURES, Link, Script, is_permanent
from queuescaler.backpressure.schema import beside

KEEP_BY_DEFAULT, KEEP_ALL = 1000, -1
TRIM_AFTER_MESSAGES, TRIM_AFTER_SECONDS = 250, 1.0
PAGE, MAX_PAGES = 300, 50  # entries that one script counts, and scripts in one trim

log = logging.getLogger(__name__)

# At the start of the stream, so that nothing sent before the first worker is skipped.
_CREATE = """
local is_new = redis.call('EXISTS', KEYS[1]) == 0
local reply = redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], '0', 'MKSTREAM')
if reply.err and not string.find(reply.err, 'BUSYGROUP') then return reply end
return is_new and 1 or 0
"""

# Each finished entry is counted once. A wrong count can only keep too few or too many finished entries: MINID spares
# all the others.
_TRIM = """
local state = redis.call('HMGET', KEYS[2], 'keep', 'through', 'count')
local keep, through, count = tonumber(state[1]), state[2] or '0-0', tonumber(state[3]) or 0
if not keep or keep < 0 or redis.call('EXISTS', KEYS[1]) == 0 then return 0 end

local floor
for _, group in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local oldest = redis.call('XPENDING', KEYS[1], group[2], '-', '+', 1)[1]
  for _, id in ipairs({group[8], oldest and oldest[1]}) do
    if not floor or ordered(id) < ordered(floor) then floor = id end
  end
end
if not floor or floor == '0-0' then return 0 end
if ordered(through) >= ordered(floor) then through, count = '0-0', 0 end

local page = redis.call('XRANGE', KEYS[1], '(' .. through, '(' .. floor, 'COUNT', ARGV[1])
if #page == 0 then return 0 end
through, count = page[#page][1], math.min(count + #page, redis.call('XLEN', KEYS[1]))
if count > keep then count = count - redis.call('XTRIM', KEYS[1], 'MINID', '~', through, 'LIMIT', count - keep) end
redis.call('HSET', KEYS[2], 'through', through, 'count', count)
return #page
"""
_SET_KEEP = """
if ARGV[2] == 'new' then redis.call('HDEL', KEYS[1], 'through', 'count') end
return redis.call('HSET', KEYS[1], 'keep', ARGV[1])
"""


class Retention:
    def __init__(self, link: Link, stream: str, group: str, keep: float | None) -> None:
        if keep is not None and not keep >= 0:
            raise ValueError("keep_finished must be 0 or more, or math.inf for all")
        self._stream, self._group, self._key = stream, group, beside(stream, "finished")
        self._keep = keep if keep is None else KEEP_ALL if math.isinf(keep) else int(keep)
        self._create = Script(link, EVEN_WHEN_FULL + _CREATE)
        self._set_keep = Script(link, EVEN_WHEN_FULL + _SET_KEEP)
        self._trim = Script(link, EVEN_WHEN_FULL + ID_ORDER + _TRIM)
        self._keep_is_stored, self._allowed = keep is None, True
        self._messages, self._trimmed_at = 1, -math.inf

    async def create(self) -> None:
        """The stream and the group, if they are missing."""
        if await self._create([self._stream], self._group):
            keep = KEEP_BY_DEFAULT if self._keep is None else self._keep
            try:
                await self._set_keep([self._key], keep, "new")
            except REDIS_FAILURES as error:
                self._note_failure(error)

    def note(self, messages: int) -> None:
        """So many more were sent or finished."""
        self._messages += messages

    @property
    def trim_is_due(self) -> bool:
        if not (self._messages and self._allowed):
            return False
        return self._messages >= TRIM_AFTER_MESSAGES or time.monotonic() - self._trimmed_at >= TRIM_AFTER_SECONDS

    async def trim(self) -> None:
        """A failure costs only memory, so it stops no send and no worker."""
        self._messages, self._trimmed_at = 0, time.monotonic()
        try:
            if not self._keep_is_stored:
                await self._set_keep([self._key], self._keep, "")
                self._keep_is_stored = True
            for _ in range(MAX_PAGES):
                if await self._trim([self._stream, self._key], PAGE) < PAGE:
                    return
            self._messages += 1  # there are more
        except REDIS_FAILURES as error:
            self._note_failure(error)

    def _note_failure(self, error: Exception) -> None:
        log.warning("can't trim the finished entries of %s: %s", self._stream, error)
        self._allowed = not is_permanent(error)
