"""The stream of messages that workers gave up on: adding to it, reading it, and sending its letters back."""

from collections.abc import AsyncIterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from queuescaler.backpressure.link import AddingScript, Link
from queuescaler.backpressure.schema import RETRIED, Message, dead_letters_key

LONGEST_ERROR = 1000
PAGE = 100
IDLE_MS = 24 * 3600 * 1000  # longer than any claim_after, so that a worker claims the entry at once
_ABOUT = (b"_id", b"_group", b"_attempts", b"_error")
_SHADOWED = b"_own"  # comes before the name of a message's own field, if that is one of ours

# The copy comes first: a script that fails halfway is not undone.
_ADD = """
local row = redis.call('XPENDING', KEYS[2], ARGV[1], ARGV[2], ARGV[2], 1)[1]
if not row or (row[2] ~= ARGV[3] and row[2] ~= ARGV[4]) then return 0 end
add()
return redis.call('XACK', KEYS[2], ARGV[1], ARGV[2])
"""
# Every group would read a new entry. Where there are several, the old one is made pending again for one of them.
_RETRY = """
local letter, group, original = ARGV[1], ARGV[2], ARGV[3]
if #redis.call('XRANGE', KEYS[2], letter, letter) == 0 then return 'GONE' end
local groups, found = redis.call('EXISTS', KEYS[1]) == 1 and redis.call('XINFO', 'GROUPS', KEYS[1]) or {}
for _, each in ipairs(groups) do found = found or each[2] == group end
if not found then return 'NO_GROUP' end
if #groups == 1 then
  add()
elseif #redis.call('XRANGE', KEYS[1], original, original) == 0 then
  return 'TRIMMED'
elseif #redis.call('XPENDING', KEYS[1], group, original, original, 1) == 0 then
  redis.call('XCLAIM', KEYS[1], group, ARGV[4], 0, original, 'IDLE', ARGV[5], 'RETRYCOUNT', 0, 'FORCE', 'JUSTID')
end
redis.call('XDEL', KEYS[2], letter)
return 'SENT_BACK'
"""


class Letter(NamedTuple):
    id: bytes
    original_id: bytes
    group: bytes
    attempts: bytes
    error: bytes
    fields: Mapping[bytes, bytes]  # the message's own

    @classmethod
    def parse(cls, letter_id: bytes, stored: Mapping[bytes, bytes]) -> "Letter":
        original_id, group, attempts, error = (stored.get(name, b"") for name in _ABOUT)
        fields = {_own_name(name): value for name, value in stored.items() if name not in _ABOUT}
        return cls(letter_id, original_id, group, attempts, error, fields)


class Redelivery(Enum):
    SENT_BACK = "sent back"
    GONE = "someone else has sent it back or deleted it"
    NO_GROUP = "its group no longer reads the stream"
    TRIMMED = "its entry has left the stream, and the stream's other groups would read a new one too"
    NOT_A_LETTER = "no worker wrote it, or it has no field of its own"

    @property
    def refused(self) -> bool:
        return self not in (Redelivery.SENT_BACK, Redelivery.GONE)


class DeadLetters:
    def __init__(self, link: Link, stream: str) -> None:
        self.key = dead_letters_key(stream)
        self._link, self._stream = link, stream
        self._add = AddingScript(link, _ADD, arguments=4, even_when_full=True)
        self._retry = AddingScript(link, _RETRY, arguments=5)

    async def add(self, message: Message, group: str, consumers: Sequence[str], error: str) -> bool:
        """False if someone else has finished or claimed it meanwhile."""
        fields = {_stored_name(name): value for name, value in message.fields.items()}
        about = dict(zip(_ABOUT, (message.id, group, message.attempt, error[:LONGEST_ERROR]), strict=True))
        return bool(await self._add(fields | about, [self.key, self._stream], group, message.id, *consumers))

    async def letters(self) -> AsyncIterator[Letter]:
        """Those that are there now, oldest first. One that fails again during a retry is not met twice."""
        redis: Any = self._link.redis
        newest = await redis.xrevrange(self.key, count=1)
        start = b"-"
        while newest and (page := await redis.xrange(self.key, start, newest[0][0], PAGE)):
            for letter_id, stored in page:
                yield Letter.parse(letter_id, stored)
            start = b"(" + page[-1][0]

    async def retry(self, letter: Letter) -> Redelivery:
        """One atomic step, so that an interruption loses and doubles nothing."""
        if not (letter.original_id and letter.fields):
            return Redelivery.NOT_A_LETTER
        about = letter.id, letter.group, letter.original_id, RETRIED, IDLE_MS
        return Redelivery[(await self._retry(letter.fields, [self._stream, self.key], *about)).decode()]


def _is_ours_behind_prefixes(name: bytes) -> bool:
    while name.startswith(_SHADOWED):
        name = name.removeprefix(_SHADOWED)
    return name in _ABOUT


def _stored_name(name: bytes) -> bytes:
    return _SHADOWED + name if _is_ours_behind_prefixes(name) else name


def _own_name(name: bytes) -> bytes:
    return name.removeprefix(_SHADOWED) if _is_ours_behind_prefixes(name) else name
