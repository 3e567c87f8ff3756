import time
from contextlib import ExitStack, aclosing
from pathlib import Path
from typing import Annotated, TextIO

import typer

from queuescaler.cli import recording, table
from queuescaler.cli.common import fail, log_to_stderr, run_until_signalled
from queuescaler.cli.manifests import FileOption, Manifest, NameOption, read_manifest
from queuescaler.loop import Loop, Report
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Fleet, Reading, Unknown

REMEMBERED_FOR = 60.0  # seconds after a consumer last took an entry


def watch(
    file: FileOption,
    record: Annotated[Path | None, typer.Option(help="Append each sample to this file, for `replay`.")] = None,
    replicas: Annotated[
        int | None, typer.Option(min=0, max=1_000_000, help="How many workers run. By default, the active consumers.")
    ] = None,
    name: NameOption = None,
) -> None:
    """Show live readings and advice, with no cluster, until Ctrl-C. It scales nothing.

    QUEUESCALER_REDIS_URL, if set, replaces the manifest's address and credentials.

    \b
    Example:
      queuescaler watch -f emails.yaml --record monday.jsonl
    """
    manifest = read_manifest(file, name)
    log_to_stderr()
    with ExitStack() as stack:
        try:
            output = stack.enter_context(record.open("a", buffering=1)) if record else None
        except OSError as error:
            fail(f"{record}: {error.strerror}")
        typer.echo(table.HEADER)
        run_until_signalled(_watch(manifest, _Onlooker(replicas, output)))


async def _watch(manifest: Manifest, onlooker: "_Onlooker") -> None:
    from queuescaler.cli.environment import sampler_for

    async with aclosing(sampler_for(manifest.spec.redis)) as sampler:
        await Loop(manifest.name, manifest.spec, sampler, onlooker, Estimates()).run()


class _Onlooker:
    """A workload that is only looked at. With no orchestrator to ask, consumer names stand in for pods."""

    def __init__(self, replicas: int | None, output: TextIO | None) -> None:
        self._replicas, self._output = replicas, output
        self._active_at: dict[str, float] = {}
        self._workers = 1
        self._epoch = time.time() - time.monotonic()  # so that a later run can append to the same file

    async def observe(self, queue: Reading | Unknown) -> Fleet:
        if isinstance(queue, Reading):
            now = time.monotonic()
            holding = {held.consumer: now for held in queue.held if held.consumer}
            self._active_at = {name: at for name, at in self._active_at.items() if now - at < REMEMBERED_FOR} | holding
            self._workers = max(1, len(self._active_at))
        workers = self._workers if self._replicas is None else self._replicas
        return Fleet(workers, workers)

    async def act(self, report: Report) -> None:
        if self._output:
            print(recording.to_line(report.sample, self._epoch + report.sample.time), file=self._output)
        try:
            typer.echo(table.row(report))
        except BrokenPipeError:  # as with `| head`
            raise SystemExit from None
