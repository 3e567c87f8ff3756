from typing import Annotated

import typer

from queuescaler import __version__
from queuescaler.cli.commands import (
    backtest,
    dead_letters,
    from_keda,
    inspect,
    operator,
    plan,
    plugin,
    replay,
    run,
    watch,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    operator.operator,
    inspect.inspect,
    plan.plan,
    watch.watch,
    replay.replay,
    backtest.backtest,
    run.run,
    plugin.explain,
    plugin.report,
    from_keda.from_keda,
    operator.before_uninstall,
):
    app.command()(command)
app.add_typer(dead_letters.app, name="dead-letters")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"queuescaler {__version__}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Say how long a message may wait. QueueScaler measures the rest."""
