"""One reading of all the streams that feed a workload."""

from collections.abc import Sequence
from functools import partial

from queuescaler.queues.reader import Quota, total_of
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.matching import MatchingStreams
from queuescaler.queues.streams.named import NamedStream
from queuescaler.queues.streams.snapshot import PENDING_PAGE
from queuescaler.resource.queues import MAX_MATCHES, Stream
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

_NOT_THERE_YET = (Problem.STREAM_MISSING, Problem.GROUP_MISSING)


class StreamsReader:
    def __init__(
        self,
        streams: Sequence[Stream],
        *,
        may_sleep: bool = False,
        quota: Quota | None = None,
        matches: Quota | None = None,
    ) -> None:
        """Each stream must have its group."""
        self._specs, self._epoch, self._epochs = streams, 0, [0]
        self._pending, self._matches = (quota or Quota()).join(self), matches or Quota()
        self._wanted = [2 * PENDING_PAGE] * len(streams)  # by each stream, at the last reading
        part = 1 / max(1, sum(bool(stream.pattern) for stream in streams))
        self._streams = [
            MatchingStreams(stream, part, partial(self._is_taken, stream.group), self._room, may_sleep=may_sleep)
            if stream.pattern
            else NamedStream(stream, may_sleep=may_sleep)
            for stream in streams
        ]
        self._patterns = [each for each in self._streams if isinstance(each, MatchingStreams)]
        if self._patterns:
            self._matches.join(self)

    @classmethod
    def of_one(cls, stream: str, group: str) -> "StreamsReader":
        return cls([Stream.model_construct(name=stream, group=group)])

    @property
    def improving(self) -> bool:
        return any(stream.improving for stream in self._streams)

    def start_over(self) -> None:
        for stream in self._streams:
            stream.start_over()

    async def aclose(self) -> None:
        self.start_over()  # which leaves the search
        self._pending.leave(self)
        self._matches.leave(self)

    async def read(self, client: Client) -> Reading:
        shares, errors, page = [], [], self._page()
        for spec, stream in zip(self._specs, self._streams, strict=True):
            try:
                shares.append(Share(spec.label, spec.group or "", await stream.read(client, page)))
            except UnmeasurableError as error:
                if error.problem not in _NOT_THERE_YET:
                    raise
                stream.start_over()
                shares.append(Share(spec.label, spec.group or "", problem=error.problem))
                errors.append(error)
        self._wanted = [count for stream in self._streams for count in stream.wanted]
        self._pending.use(self, sum(min(each, 2 * page) for each in self._wanted))
        if len(errors) == len(shares):
            raise max(errors, key=lambda error: error.entries)  # one with entries needs a worker now
        epochs = [share.reading.epoch if share.reading else 0 for share in shares]
        self._epoch, self._epochs = self._epoch + (epochs != self._epochs), epochs
        return total_of(shares, self._epoch)

    def _page(self) -> int:
        """The streams that want little leave their part of the room to the others."""
        room, counts = self._pending.room(self), sorted(self._wanted)
        while counts[1:] and counts[0] * len(counts) <= room:
            room -= counts.pop(0)
        return max(1, min(PENDING_PAGE, room // (2 * len(counts) or 2)))

    def _is_taken(self, group: str | None, name: str) -> bool:
        """A stream counts once: under its name, or else under the pattern that found it first."""
        return any(
            name in stream.matches if isinstance(stream, MatchingStreams) else name == spec.name
            for spec, stream in zip(self._specs, self._streams, strict=True)
            if spec.group == group
        )

    def _room(self) -> int:
        self._matches.use(self, followed := sum(len(each.matches) for each in self._patterns))
        return min(MAX_MATCHES, self._matches.room(self)) - followed
