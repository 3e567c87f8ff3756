from pathlib import Path
from typing import Annotated

import typer

from queuescaler.cli.common import duration, fail
from queuescaler.cli.inputs.manifests import read_objects


def _drain_time(text: str) -> str:
    if not 1 <= duration(text) <= duration("168h") or len(text) > 32:
        raise typer.BadParameter("must be from 1s to 168h")
    return text


def _library(text: str) -> str:
    from queuescaler.keda.redis.list_names import TITLES

    if text.lower() not in TITLES:
        raise typer.BadParameter(f"must be one of {', '.join(TITLES)}")
    return text.lower()


def from_keda(
    files: Annotated[
        list[Path], typer.Option("--file", "-f", help="YAML or JSON, or - for standard input. Give as many as needed.")
    ],
    drain_time: Annotated[
        str, typer.Option(parser=_drain_time, metavar="DURATION", help="How long a message may wait.")
    ],
    group: Annotated[str | None, typer.Option(help="The workers' consumer group, for triggers that name none.")] = None,
    library: Annotated[
        str | None,
        typer.Option(parser=_library, metavar="NAME", help="bullmq, celery or rq, for lists whose names don't tell."),
    ] = None,
    keda_namespace: Annotated[
        str | None, typer.Option(help="Where KEDA runs. A host with no dot is then a Service there, as it is for KEDA.")
    ] = None,
) -> None:
    """Convert KEDA's ScaledObjects to QueueScalers in Advise mode.

    Give their TriggerAuthentications and workloads too, since the workers' command and environment are read. The
    QueueScalers go to standard output, and notes to standard error. The exit status is 1 if any can't be converted.

    \b
    Example:
      queuescaler from-keda -f scaledobject.yaml -f deployment.yaml --drain-time 1m > queuescaler.yaml
    """
    from queuescaler.keda.convert import Converted, Options, convert_all
    from queuescaler.keda.metadata import is_namespace
    from queuescaler.keda.render import as_notes, as_yaml

    if keda_namespace is not None and not is_namespace(keda_namespace):
        fail("--keda-namespace is not a valid namespace")
    objects = [each for path in files for each in read_objects(path)]
    results = list(convert_all(objects, Options(drain_time, group, keda_namespace, library)))
    if not results:
        fail("the input has nothing of kind ScaledObject")
    converted = [result for result in results if isinstance(result, Converted)]
    for result in converted:
        typer.echo(as_yaml(result.manifest).encode(), nl=False)  # UTF-8, whatever the locale
    for each in results:
        typer.echo(as_notes(each), err=True)
    to_do = sum(note.kind == "to do" for result in converted for note in result.notes)
    typer.echo(f"Converted {len(converted)} of {len(results)}. To do: {to_do}.", err=True)
    if len(converted) < len(results):
        raise typer.Exit(1)
