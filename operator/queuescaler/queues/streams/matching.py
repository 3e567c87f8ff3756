"""The streams that match one pattern, as one queue whose totals go on while streams come and go."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from queuescaler.queues.reader import total_of
from queuescaler.queues.redis.connections import CONNECTIONS_PER_READING, Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.streams.discovery import Discovery
from queuescaler.queues.streams.named import usual_delayed_key
from queuescaler.queues.streams.stream import StreamSampler
from queuescaler.resource.queues import MAX_MATCHES, Stream
from queuescaler.scaling.sample import Effect, Problem, Reading, Remark, Share, UnmeasurableError

SLOW_PASS_SECONDS = 10.0


@dataclass(slots=True)
class _Match:
    sampler: StreamSampler
    reading: Reading | None = None
    entries: int = 0  # while it has no group
    found_at: float = field(default_factory=time.monotonic)
    groups: object = None  # what XINFO GROUPS said before that reading


class MatchingStreams:
    def __init__(
        self, stream: Stream, part: float, is_taken: Callable[[str], bool], room: Callable[[], int], *, may_sleep: bool
    ) -> None:
        """`is_taken` says that the spec has a stream elsewhere, and `room` how many more may be followed, or fewer."""
        self._pattern, self._group, self._is_taken, self._room = stream.label, stream.group or "", is_taken, room
        self._discovery = Discovery(self._pattern, part)
        library = "streaq" if self._pattern.startswith("streaq:") else usual_delayed_key(self._pattern, self._group)[1]
        self._library = library if may_sleep else None
        self._epoch = 0
        self.start_over()

    @property
    def improving(self) -> bool:
        return not self._discovery.passes

    @property
    def wanted(self) -> list[int]:
        return [match.sampler.wanted for match in self.matches.values()]

    def start_over(self) -> None:
        self.matches: dict[str, _Match] = {}
        self._discovery.start_over()
        self._arrived = self._completed = self._lost = 0
        self._overflowed_in_pass: int | None = None
        self._epoch += 1

    async def read(self, client: Client, page: int) -> Reading:
        self._epoch += not self._discovery.passes  # what the first pass finds was there before, and has not arrived
        await self._discover(client)
        changed = await self._changed(client)
        for first in range(0, len(changed), CONNECTIONS_PER_READING):
            reads = (self._read(client, page, *each) for each in changed[first : first + CONNECTIONS_PER_READING])
            for failure in await asyncio.gather(*reads, return_exceptions=True):
                if failure:
                    raise failure
        shares = [Share(name, self._group, match.reading) for name, match in self.matches.items() if match.reading]
        # These are not scaled for, since their group may never come. But if it does, their waits count from now.
        ungrouped = (
            Share(name, self._group, Reading(each.entries, 0, time.monotonic() - each.found_at, each.entries, 0))
            for name, each in self.matches.items()
            if each.entries
        )
        return replace(
            total_of(shares, self._epoch),
            arrived=self._arrived,
            completed=self._completed,
            lost=self._lost,
            shares=(*shares, *ungrouped),
            remarks=self._remarks(),
        )

    async def _discover(self, client: Client) -> None:
        for key in sorted(await self._discovery.scan(client)):
            name = key.decode(errors="replace")
            if name in self.matches or self._is_taken(name) or name.encode() != key:
                continue
            if self._room() > 0:
                self.matches[name] = _Match(StreamSampler(name, self._group))
            else:
                self._overflowed_in_pass = self._discovery.passes
        while self._room() < 0 and self.matches:  # other QueueScalers need their share
            self.matches.popitem()
            self._overflowed_in_pass = self._discovery.passes

    async def _changed(self, client: Client) -> list[tuple[str, object]]:
        """Most tenants are idle. One pipeline, with no bodies in it, shows which still are."""
        batch: Any = client.pipeline(transaction=False)
        for name in self.matches:
            batch.xinfo_groups(name)
        with explained("XINFO"):
            replies = await batch.execute(raise_on_error=False) if self.matches else []
        return [
            (name, groups)
            for (name, match), groups in zip(self.matches.items(), replies, strict=True)
            if not (groups == match.groups and self._is_idle(match, groups))
        ]

    def _is_idle(self, match: _Match, groups: Any) -> bool:
        """Redis's `lag` may be too high or nil, but is never too low."""
        if not match.reading or match.reading.waiting or match.reading.in_flight or match.reading.remarks:
            return False
        return any(each["name"] == self._group.encode() and each.get("lag") == 0 for each in groups)

    async def _read(self, client: Client, page: int, name: str, groups: object) -> None:
        match = self.matches[name]
        try:
            after = await match.sampler.read(client, page)
        except UnmeasurableError as error:
            if error.problem in (Problem.STREAM_MISSING, Problem.WRONG_TYPE):
                del self.matches[name]
            elif error.problem is Problem.GROUP_MISSING:
                found_at = match.found_at if match.entries else time.monotonic()
                self.matches[name] = _Match(match.sampler, None, error.entries, found_at)
            else:
                raise
            return
        before, match.reading, match.entries, match.groups = match.reading, after, 0, groups
        if before is None:
            self._arrived += after.waiting + after.in_flight
        elif before.epoch == after.epoch:
            self._arrived += after.arrived - before.arrived
            self._completed += after.completed - before.completed
            self._lost += after.lost - before.lost

    def _remarks(self) -> tuple[Remark, ...]:
        remarks, discovery, pattern = [], self._discovery, repr(self._pattern)
        if self._overflowed_in_pass is not None and discovery.passes - self._overflowed_in_pass <= 1:
            message = (
                f"Only {len(self.matches)} streams of {pattern} are measured. A QueueScaler follows up to "
                f"{MAX_MATCHES}, or fewer while the operator is full; maxQueueScalers sets its room."
            )
            remarks.append(Remark("TooManyStreams", message, Effect.FAILS))
        if ungrouped := [name for name, match in self.matches.items() if match.entries]:
            others = f" and {len(ungrouped) - 1} more" if ungrouped[1:] else ""
            message = f"{ungrouped[0]!r}{others} can't be measured until a worker creates the group {self._group!r}."
            remarks.append(Remark("NewStreams", message, Effect.KEEPS_ONE_POD))
        if not discovery.passes:
            remarks.append(Remark("Discovering", f"Not all keys have been searched for {pattern} yet.", Effect.HOLDS))
        elif not self.matches:
            remarks.append(Remark("NoStreams", f"No stream matches {pattern}."))
        if self._library:
            message = f"The delayed jobs of {self._library} can't be read for {pattern}. One pod stays for them."
            remarks.append(Remark("DelayedJobsUnseen", message, Effect.KEEPS_ONE_POD))
        if discovery.pass_seconds > SLOW_PASS_SECONDS:
            message = f"Among so many keys, a new stream of {pattern} can go unseen for {discovery.pass_seconds:.0f}s."
            remarks.append(Remark("SlowDiscovery", message))
        of_streams = (each for match in self.matches.values() if match.reading for each in match.reading.remarks)
        return (*remarks, *{each.reason: each for each in of_streams}.values())  # one stream stands for all
