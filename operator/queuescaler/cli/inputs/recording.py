"""Samples as lines of JSON. docs/recordings.md is the format's definition."""

import json
import logging
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TextIO

import typer
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from queuescaler.cli.common import fail, problems_in
from queuescaler.cli.output.nonblocking import unblocked
from queuescaler.scaling.sample import (
    Allowance,
    Begun,
    Effect,
    Fleet,
    Held,
    Problem,
    Reading,
    Remark,
    Sample,
    Share,
    Unknown,
    Upcoming,
)

RecordOption = Annotated[Path | None, typer.Option(help="Append each sample to this file, for `replay`.")]
Count = Annotated[int, Field(ge=0, le=2**64)]
Pods = Annotated[int, Field(ge=0, le=1_000_000)]
Seconds = Annotated[float, Field(ge=0, le=1e12)]
_ONLY_IF_SET = "failed", "claimed", "slots", "deaf", "blind"
LONGEST_LINE = 8 * 1024 * 1024
_SAMPLE_START = re.compile(r'(?=\{"time": )')  # no string holds this, since its quotes would be escaped

log = logging.getLogger(__name__)


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, validate_by_name=True)


class _Line(_Model):
    time: Annotated[float, Field(ge=-1e12, le=1e12)]
    replicas: Pods
    ready_replicas: Pods
    oldest_pod_age_seconds: Seconds | None = None

    def fleet(self) -> Fleet:
        age = self.oldest_pod_age_seconds
        return Fleet(self.replicas, self.ready_replicas, math.inf if age is None else age)


class _Unmeasured(_Line):
    problem: Problem
    message: str = ""
    entries: Count = 0


class _Reading(_Model):
    waiting: Count
    in_flight: Count
    oldest_age_seconds: Seconds | None = None
    arrived: Count
    completed: Annotated[int, Field(ge=-(2**64), le=2**64)]  # a rewound group has entries both waiting and pending
    busy_consumers: Count | None = None
    lost: Count = 0
    epoch: Count = 0
    estimated: bool = False
    overrun: bool = False
    in_order: bool = True
    held: list[tuple[str, Seconds, Count]] = []
    renewed_seconds: list[Seconds | None] = []  # a key of its own, since a longer row would break older readers
    buffered: Count = 0
    buffered_age_seconds: Seconds | None = None
    upcoming: list[tuple[Seconds, Count]] = []
    remarks: list[tuple[str, str, Effect]] = []
    begun: list[tuple[Count, Seconds, Seconds | None]] | None = None
    failed: Count = 0
    claimed: Count = 0
    slots: Count = 0
    deaf: Pods = 0
    allowance: tuple[Annotated[float, Field(ge=0, le=1e12)] | None, Count | None, bool] | None = None
    blind: bool = False

    @field_validator("renewed_seconds")
    @classmethod
    def _match_held(cls, renewed: list[float | None], info: ValidationInfo) -> list[float | None]:
        if renewed and len(renewed) != len(info.data.get("held", renewed)):
            raise ValueError("must have one item for each row of held")
        return renewed

    def reading(self) -> Reading:
        renewals = self.renewed_seconds or [None] * len(self.held)
        same_names = {"waiting", "in_flight", "arrived", "completed", "lost", "epoch", "estimated", "overrun"}
        return Reading(
            oldest_age=self.oldest_age_seconds,
            held=tuple(Held(*row, renewed) for row, renewed in zip(self.held, renewals, strict=True)),
            in_order=self.in_order,
            buffered=self.buffered,
            buffered_age=self.buffered_age_seconds,
            upcoming=tuple(sorted(Upcoming(*each) for each in self.upcoming)),
            remarks=tuple(Remark(*each) for each in self.remarks),
            begun=None if self.begun is None else tuple(Begun(*each) for each in self.begun),
            allowance=self.allowance and Allowance(*self.allowance),
            **self.model_dump(include={*same_names, *_ONLY_IF_SET}),
        )


class _StreamReading(_Reading):
    name: str
    group: str


class _Measured(_Line, _Reading):
    streams: list[_StreamReading] = []

    def reading(self) -> Reading:
        shares = tuple(Share(each.name, each.group, each.reading()) for each in self.streams)
        return replace(super().reading(), shares=shares)


def from_line(line: str) -> Sample:
    """Raises ValueError."""
    fields = json.loads(line)
    if isinstance(fields, dict) and fields.get("problem"):
        failed = _Unmeasured.model_validate(fields)
        return Sample(failed.time, Unknown(failed.problem, failed.message, failed.entries), failed.fleet())
    row = _Measured.model_validate(fields)
    return Sample(row.time, row.reading(), row.fleet())


def to_line(sample: Sample, at: float) -> str:
    queue, fleet = sample.queue, sample.fleet
    common = {
        "time": round(at, 3),
        "replicas": fleet.replicas,
        "readyReplicas": fleet.ready,
        "oldestPodAgeSeconds": fleet.oldest_pod_age if fleet.oldest_pod_age < math.inf else None,
    }
    if isinstance(queue, Unknown):
        return json.dumps(common | {"problem": queue.problem, "message": queue.message, "entries": queue.entries})
    streams = [
        {"name": name, "group": group} | _keys_of(reading) for name, group, reading, _ in queue.shares if reading
    ]
    return json.dumps(common | _keys_of(queue) | ({"streams": streams} if len(queue.shares) > 1 else {}))


def _keys_of(queue: Reading) -> dict[str, object]:
    optional: dict[str, Sequence[object]] = {
        "renewedSeconds": [held.renewed for held in queue.held],
        "upcoming": queue.upcoming,
        "remarks": queue.remarks,
    }
    return {
        "waiting": queue.waiting,
        "inFlight": queue.in_flight,
        "oldestAgeSeconds": queue.oldest_age,
        "arrived": queue.arrived,
        "completed": queue.completed,
        "busyConsumers": len({held.consumer for held in queue.held if held.consumer}),
        "lost": queue.lost,
        "epoch": queue.epoch,
        "estimated": queue.estimated,
        "overrun": queue.overrun,
        **({} if queue.in_order else {"inOrder": False}),
        "held": [(held.consumer, held.seconds, held.entries) for held in queue.held],
        "buffered": queue.buffered,
        "bufferedAgeSeconds": queue.buffered_age,
        **({} if queue.begun is None else {"begun": queue.begun}),
        **{to_camel(name): value for name in (*_ONLY_IF_SET, "allowance") if (value := getattr(queue, name))},
    } | {key: value for key, value in optional.items() if any(each is not None for each in value)}


@contextmanager
def recorder(path: Path | None) -> Iterator[Callable[[Sample], None]]:
    if path is None:
        yield lambda sample: None
        return
    try:
        file = path.open("a", buffering=1)
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    origin = time.time() - time.monotonic()  # Unix time, so that a later run can append to the same file

    separator = "\n" if _ends_mid_line(path) else ""

    def keep(sample: Sample) -> None:
        nonlocal separator
        if file.closed:
            return
        try:
            lines.write(f"{separator}{to_line(sample, origin + sample.time)}\n")
            separator = ""
        except OSError as error:  # no reason to stop scaling, and a later line would follow half of this one
            log.error("%s: %s. The recording ends here.", path, error.strerror)
            with suppress(OSError):
                file.close()

    # A pipe or a terminal takes lines only as fast as they are read.
    with file, nullcontext(file) if file.seekable() else unblocked(file, str(path)) as lines:
        yield keep


def _ends_mid_line(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"
    except OSError:  # it is empty, or may only be written
        return False


def read_samples(samples: TextIO) -> Iterator[Sample]:
    """A bad line ends the command, which names it."""
    latest, number = -math.inf, 0
    try:
        for number, text in _texts(samples):  # noqa: B007 (the errors below name it)
            sample = from_line(text)
            if sample.time < latest:
                raise ValueError(f"time goes back from {latest} to {sample.time}")
            latest = sample.time
            yield sample
    except UnicodeDecodeError:
        fail(f"the samples are not UTF-8 text, from line {number + 1} or soon after")
    except json.JSONDecodeError as error:
        fail(f"samples, line {number}: not one JSON object ({error.msg}, at column {error.pos + 1})")
    except ValidationError as error:
        fail(f"samples, line {number}: {'; '.join(problems_in(error))}")
    except (ValueError, RecursionError) as error:
        fail(f"samples, line {number}: {error}")
    if latest == -math.inf:
        fail("there are no samples")


def _texts(samples: TextIO) -> Iterator[tuple[int, str]]:
    """What should each be a sample, with its line number. A cut line is left out, with a note."""
    number, cut = 0, None
    while line := samples.readline(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE:
            fail(f"samples, line {number}: longer than {LONGEST_LINE // 2**20} MiB")
        for text in _split_joined(line) if line.strip() else []:
            if cut:
                _note_cut(cut[0])
            cut = (number, text) if _is_cut(text) else None
            if not cut:
                yield number, text
    if cut and cut[1].endswith("\n"):
        yield cut  # a recorder ends a cut line only to add a sample, so this one was written wrong
    elif cut:
        _note_cut(cut[0])


def _note_cut(number: int) -> None:
    typer.echo(f"note: samples, line {number}: skipped a sample that was cut short", err=True)


def _is_cut(text: str) -> bool:
    """What a full disk or a crash leaves: a JSON object with nothing wrong but that it stops short."""
    return text.startswith("{") and _syntax_error(text).startswith("EOF while parsing")


def _split_joined(line: str) -> list[str]:
    """Parts a line where a recorder appended to a cut one with no newline between. Any other line stays whole."""
    parts = [part for part in _SAMPLE_START.split(line) if part]
    if len(parts) > 1 and _syntax_error(line) and all(_is_cut(part) or not _syntax_error(part) for part in parts):
        return parts
    return [line]


def _syntax_error(text: str) -> str:
    try:
        from_json(text.rstrip("\r\n").encode(errors="replace"))
    except ValueError as error:
        return str(error)
    return ""
