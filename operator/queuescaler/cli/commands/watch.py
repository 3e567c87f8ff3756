import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Annotated

import typer

from queuescaler.cli.common import log_to_stderr, run_until_signalled
from queuescaler.cli.inputs.manifests import FileOption, Manifest, NameOption, read_manifest
from queuescaler.cli.inputs.recording import RecordOption, recorder
from queuescaler.cli.output import table
from queuescaler.cli.output.nonblocking import unblocked_stdio
from queuescaler.runtime.loop import Loop, Report
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Fleet, Reading, Sample, Unknown

REMEMBERED_FOR = 60.0  # seconds after a consumer last took an entry


def watch(
    file: FileOption,
    record: RecordOption = None,
    replicas: Annotated[
        int | None, typer.Option(min=0, max=1_000_000, help="How many workers run. By default, the active consumers.")
    ] = None,
    name: NameOption = None,
) -> None:
    """Show live readings and advice, with no cluster, until Ctrl-C. It scales nothing.

    QUEUESCALER_REDIS_URL, if set, replaces the manifest's address, user and password.

    \b
    Example:
      queuescaler watch -f emails.yaml --record monday.jsonl
    """
    manifest = read_manifest(file, name)
    log_to_stderr()
    with unblocked_stdio(needs_stdout=True), recorder(record) as keep:
        typer.echo(table.HEADER)
        run_until_signalled(_watch(manifest, _Onlooker(replicas, keep)))


async def _watch(manifest: Manifest, onlooker: "_Onlooker") -> None:
    from queuescaler.cli.inputs.environment import sampler_for

    async with aclosing(sampler_for(manifest.spec.redis, may_sleep=not manifest.spec.min_replicas)) as sampler:
        await Loop(manifest.name, manifest.spec, sampler, onlooker, Estimates()).run()


class _Onlooker:
    """A workload that is only looked at. With no orchestrator to ask, consumer names stand in for pods."""

    def __init__(self, replicas: int | None, keep: Callable[[Sample], None]) -> None:
        self._replicas, self._keep = replicas, keep
        self._active_at: dict[str, float] = {}

    async def observe(self, queue: Reading | Unknown) -> Fleet:
        if isinstance(queue, Reading):
            now = time.monotonic()
            holding = {held.consumer: now for held in queue.held if held.consumer}
            self._active_at = {name: at for name, at in self._active_at.items() if now - at < REMEMBERED_FOR} | holding
        workers = max(1, len(self._active_at)) if self._replicas is None else self._replicas
        return Fleet(workers, workers)

    async def act(self, report: Report) -> None:
        self._keep(report.sample)
        try:
            typer.echo(table.row(report))
        except BrokenPipeError:  # as with `| head`
            raise SystemExit from None
