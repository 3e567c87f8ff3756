"""One reading of all the streams that feed a workload."""

from collections.abc import Sequence
from functools import partial

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.matching import MatchingStreams
from queuescaler.queues.streams.named import NamedStream
from queuescaler.queues.total import total_of
from queuescaler.resource.queues import MAX_MATCHES, Stream
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

_NOT_THERE_YET = (Problem.STREAM_MISSING, Problem.GROUP_MISSING)


class StreamsReader:
    def __init__(self, streams: Sequence[Stream], *, may_sleep: bool = False) -> None:
        """Each stream must have its group."""
        self._specs, self._epoch, self._epochs = streams, 0, [0]
        part = 1 / max(1, sum(bool(stream.pattern) for stream in streams))
        self._streams = [
            MatchingStreams(stream, part, partial(self._is_taken, stream.group), self._room, may_sleep=may_sleep)
            if stream.pattern
            else NamedStream(stream, may_sleep=may_sleep)
            for stream in streams
        ]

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
        pass

    async def read(self, client: Client) -> Reading:
        shares, errors = [], []
        for spec, stream in zip(self._specs, self._streams, strict=True):
            try:
                shares.append(Share(spec.label, spec.group or "", await stream.read(client)))
            except UnmeasurableError as error:
                if error.problem not in _NOT_THERE_YET:
                    raise
                stream.start_over()
                shares.append(Share(spec.label, spec.group or "", problem=error.problem))
                errors.append(error)
        if len(errors) == len(shares):
            raise max(errors, key=lambda error: error.entries)  # one with entries needs a worker now
        epochs = [share.reading.epoch if share.reading else 0 for share in shares]
        self._epoch, self._epochs = self._epoch + (epochs != self._epochs), epochs
        return total_of(shares, self._epoch)

    def _is_taken(self, group: str | None, name: str) -> bool:
        """A stream counts once: under its name, or else under the pattern that found it first."""
        return any(
            name in stream.matches if isinstance(stream, MatchingStreams) else name == spec.name
            for spec, stream in zip(self._specs, self._streams, strict=True)
            if spec.group == group
        )

    def _room(self) -> int:
        return MAX_MATCHES - sum(len(each.matches) for each in self._streams if isinstance(each, MatchingStreams))
