"""Lua scripts. Unlike MULTI, a script can be told to run on a Redis that is full."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuescaler.backpressure.link import Link

EVEN_WHEN_FULL = "#!lua flags=allow-oom\n"
MAX_FIELDS_IN_A_SCRIPT = 3000  # Lua can pass about 8,000 arguments to a command

# Ids are compared as padded text, since they don't fit Lua's numbers.
ID_ORDER = """
local function ordered(id)
  local ms, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #ms) .. ms .. string.rep('0', 20 - #sequence) .. sequence
end
"""

_ADD_HERE = """
local function add() return redis.call('XADD', KEYS[1], '*', unpack(ARGV, {arguments} + 1)) end
{body}
"""
_KEEP_OR_UNDO = """
local newest, kept = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1][1], false
local function add() kept = true return newest end
local ran, result = pcall(function() {body} end)
if not kept then redis.call('XDEL', KEYS[1], newest) end
if not ran then error(result) end
return result
"""


class Script:
    def __init__(self, link: Link, source: str) -> None:
        self._link, self._script = link, link.redis.register_script(source)

    async def __call__(self, keys: Sequence[str | bytes], *arguments: Any) -> Any:
        return await self._link.call(lambda: self._script(keys, arguments))


class AddingScript:
    """A script that may call `add()`, which adds an entry to KEYS[1] and returns its id. It is atomic at any width."""

    def __init__(self, link: Link, body: str, *, arguments: int, even_when_full: bool = False) -> None:
        flags = EVEN_WHEN_FULL if even_when_full else ""
        self._link, self._wide = link, _KEEP_OR_UNDO.format(body=body)
        self._narrow = Script(link, flags + _ADD_HERE.format(body=body, arguments=arguments))

    async def __call__(self, fields: Mapping[Any, Any], keys: Sequence[str], *arguments: Any) -> Any:
        if len(fields) <= MAX_FIELDS_IN_A_SCRIPT:
            return await self._narrow(keys, *arguments, *(part for pair in fields.items() for part in pair))

        async def add_and_then_ask() -> Any:
            """No reader sees the entry before the transaction ends."""
            transaction: Any = self._link.redis.pipeline(transaction=True)
            transaction.xadd(keys[0], fields).eval(self._wide, len(keys), *keys, *arguments)
            return (await transaction.execute())[1]

        return await self._link.call(add_and_then_ask)
