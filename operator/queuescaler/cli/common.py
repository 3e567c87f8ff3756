"""What the commands share."""

import asyncio
import contextlib
import logging
import signal
import sys
from collections.abc import Coroutine
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from pydantic import ValidationError
from pythonjsonlogger.json import JsonFormatter

from queuescaler.resource import durations

JsonLogs = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")]
RedisUrl = Annotated[str, typer.Argument(help="redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss://...")]
Cluster = Annotated[bool, typer.Option("--cluster", help="The URL is a seed node of a Redis Cluster.")]

log = logging.getLogger(__name__)


def fail(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(2)


def need_extra(extra: str, what: str, *packages: str) -> None:
    if missing := ", ".join(package for package in packages if not find_spec(package)):
        fail(f'{what} needs {missing}: install QueueScaler with its [{extra}] extra, as in pip install ".[{extra}]"')


def check_plot(path: Path) -> None:
    need_extra("plot", "--plot", "matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        fail("--plot must end in .png, .svg or .pdf")


def problems_in(error: ValidationError) -> list[str]:
    """Each as "field: cause", with no value, which may be a secret."""
    causes = {"extra_forbidden": "unknown field", "missing": "required", "model_type": "must be an object"}
    problems = []
    for problem in error.errors():
        path = ".".join(repr(str(part))[1:-1] for part in problem["loc"])
        cause = causes.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        problems.append(f"{path}: {cause}" if path else cause)
    return problems


def duration(text: str) -> float:
    try:
        seconds = durations.parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if not seconds:
        raise typer.BadParameter("must be longer than 0s")
    return seconds


class _StderrHandler(logging.StreamHandler):  # type: ignore[type-arg]
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # unblocked_stdio replaces it for a while
        super().emit(record)


def log_to_stderr(*, as_json: bool = False) -> None:
    handler, fields = _StderrHandler(), "%(asctime)s %(levelname)s %(message)s"
    names = {"asctime": "time", "levelname": "level"}
    handler.setFormatter(JsonFormatter(fields, rename_fields=names) if as_json else logging.Formatter(fields))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("kopf").setLevel(logging.ERROR)  # it warns of running in a thread, as it must
    logging.getLogger("queuescaler").setLevel(logging.INFO)


def run_until_signalled(work: Coroutine[Any, Any, object]) -> None:
    """SIGTERM, SIGHUP and Ctrl-C cancel it, so that its `finally` blocks run."""

    def stop(task: asyncio.Task[object], number: signal.Signals) -> None:
        if not task.cancelling():
            log.info("Stopping on %s", number.name)
            task.cancel()

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as SIGHUP is under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, task, number)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())
