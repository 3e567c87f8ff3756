import shutil
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from datetime import UTC, datetime
from typing import Annotated

import typer

from queuescaler.cli.common import JsonLogs, duration, fail, log_to_stderr, run_until_signalled
from queuescaler.cli.inputs.manifests import FileOption, Manifest, NameOption, read_manifest
from queuescaler.cli.inputs.recording import RecordOption, recorder
from queuescaler.cli.output import table
from queuescaler.cli.output.nonblocking import unblocked_stdio
from queuescaler.local import Pool
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Loop, Report
from queuescaler.runtime.reporting import Key, Latest, Verdict, status_of
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Sample

LOOPBACK = "127.0.0.1"
SCALING = Verdict(True, "Direct", "Workers are local processes.")


def run(
    file: FileOption,
    command: Annotated[list[str], typer.Argument(help="What starts one worker. Put -- before it.")],
    grace_period: Annotated[
        float,
        typer.Option(parser=duration, metavar="DURATION", help="From SIGTERM to SIGKILL, when a worker is stopped."),
    ] = "30s",  # type: ignore[assignment]
    port: Annotated[int, typer.Option(min=0, max=65535, help="For /metrics and /pressure, on loopback.")] = 9464,
    record: RecordOption = None,
    name: NameOption = None,
    json_logs: JsonLogs = False,
) -> None:
    """Scale worker processes on this machine, with no Kubernetes, until Ctrl-C or SIGTERM.

    QUEUESCALER_REDIS_URL, if set, replaces the manifest's address, user and password.

    \b
    Example:
      queuescaler run -f emails.yaml -- python worker.py
    """
    manifest = read_manifest(file, name)
    if manifest.spec.mode == "Advise":
        fail("the manifest's mode is Advise, which scales nothing: use `queuescaler watch`")
    if not shutil.which(command[0]):
        fail(f"{command[0]!r} is not a program that can be run")
    log_to_stderr(as_json=json_logs)
    with unblocked_stdio(), recorder(record) as keep:
        board = _Board(Key(manifest.namespace, manifest.name), keep)
        run_until_signalled(_run(manifest, command, grace_period, port, board))


async def _run(manifest: Manifest, command: list[str], grace: float, port: int, board: "_Board") -> None:
    from queuescaler.cli.inputs.environment import sampler_for
    from queuescaler.serving import monitoring, pressure
    from queuescaler.serving.prometheus import Reports
    from queuescaler.serving.server import listening

    app = monitoring.application(Reports(board.latest), liveness=lambda: None, readiness=lambda: None)
    app.add_routes([pressure.route(board.status_of, guard=None)])
    async with AsyncExitStack() as stack:
        try:
            port = await stack.enter_async_context(listening(app, LOOPBACK, port))
        except OSError as error:
            fail(f"can't listen on port {port} ({error.strerror}); choose another with --port")
        sampler = await stack.enter_async_context(
            aclosing(sampler_for(manifest.spec.redis, may_sleep=not manifest.spec.min_replicas))
        )
        pool = await stack.enter_async_context(aclosing(Pool(manifest.name, command, grace, board.post)))
        typer.echo(f"Serving http://{LOOPBACK}:{port}/metrics and /pressure/{board.key}\n{table.HEADER}")
        await Loop(manifest.name, manifest.spec, sampler, pool, Estimates()).run()


class _Board:
    """Keeps the latest report for the endpoints, and prints those that say something new."""

    def __init__(self, key: Key, keep: Callable[[Sample], None]) -> None:
        self.key, self._keep = key, keep
        self.latest: dict[Key, Latest] = {}

    def post(self, report: Report) -> None:
        self._keep(report.sample)
        before = self.latest[self.key].status if self.latest else Status()
        status = status_of(report, SCALING, before, datetime.now(UTC), None)
        self.latest[self.key] = Latest(report, status)
        if status.news() != before.news():
            typer.echo(table.row(report))

    async def status_of(self, key: Key) -> Status | None:
        if key != self.key:
            return None
        if key not in self.latest or not self.latest[key].is_current():
            raise LookupError("there is no recent decision")
        return self.latest[key].status
