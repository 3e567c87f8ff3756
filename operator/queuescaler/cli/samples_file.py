"""Reads a recording, and names the line that is wrong."""

import json
import math
from collections.abc import Iterator
from typing import TextIO

import typer
from pydantic import ValidationError

from queuescaler.cli import recording
from queuescaler.cli.common import fail, problems_in
from queuescaler.cli.cut_lines import is_cut, split_joined
from queuescaler.scaling.sample import Sample

LONGEST_LINE = 8 * 1024 * 1024


def read_samples(samples: TextIO) -> Iterator[Sample]:
    latest, number = -math.inf, 0
    try:
        for number, text in _texts(samples):  # noqa: B007 (the errors below name it)
            sample = recording.from_line(text)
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
        for text in split_joined(line) if line.strip() else []:
            if cut:
                _note_cut(cut[0])
            cut = (number, text) if is_cut(text) else None
            if not cut:
                yield number, text
    if cut and cut[1].endswith("\n"):
        yield cut  # a recorder ends a cut line only to add a sample, so this one was written wrong
    elif cut:
        _note_cut(cut[0])


def _note_cut(number: int) -> None:
    typer.echo(f"note: samples, line {number}: skipped a sample that was cut short", err=True)
