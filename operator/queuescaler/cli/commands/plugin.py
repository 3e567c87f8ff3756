"""The kubectl plugin."""

import asyncio
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from queuescaler.cli.common import fail
from queuescaler.resource.spec import NAME_PATTERN
from queuescaler.runtime.reporting import Key
from queuescaler.runtime.text import printable

if TYPE_CHECKING:
    from queuescaler.kube.plugin.kubectl import Kubectl

Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")]
Context = Annotated[str | None, typer.Option(help="A context in your kubeconfig, or in KUBECONFIG.")]
Kubeconfig = Annotated[str | None, typer.Option(metavar="PATH", help="The kubeconfig, in place of KUBECONFIG.")]

MAX_WIDTH = 120


def explain(
    name: Annotated[str, typer.Argument(help="The QueueScaler's name.")],
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say why a QueueScaler in the cluster decided as it did, and what to do next.

    \b
    Example:
      kubectl queuescaler explain emails -n shop
    """
    from queuescaler.cli.output.explanation import explanation
    from queuescaler.kube.plugin.evidence import gather

    with _kubectl(context, kubeconfig, name, namespace or None) as kubectl:
        try:
            evidence = asyncio.run(gather(kubectl, Key(namespace or kubectl.namespace, name)))
        except ValidationError:
            fail(f"this version can't read the spec or the status of {name}")
    typer.echo(explanation(evidence, datetime.now(UTC)))


def report(
    namespace: Namespace = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the QueueScalers in the cluster, worst first, each with the change that would help most.

    \b
    Example:
      kubectl queuescaler report -A
    """
    from queuescaler.cli.output.report import as_object, table
    from queuescaler.kube.plugin.standings import standings

    with _kubectl(context, kubeconfig, namespace or None) as kubectl:
        now = datetime.now(UTC)
        rows = asyncio.run(standings(kubectl, None if everywhere else namespace or kubectl.namespace, now))
    if as_json:
        typer.echo(json.dumps([as_object(row) for row in rows], indent=2))
    elif rows:
        width = min(MAX_WIDTH, shutil.get_terminal_size((MAX_WIDTH, 0)).columns)
        typer.echo("\n".join(table(rows, now, width, with_namespace=everywhere)))
    else:
        typer.echo("No QueueScalers found." + ("" if everywhere else " -A looks in every namespace."), err=True)


@contextmanager
def _kubectl(context: str | None, kubeconfig: str | None, *names: str | None) -> Iterator["Kubectl"]:
    from queuescaler.kube.client.api import ApiError
    from queuescaler.kube.plugin.kubectl import Kubectl

    for name in names:  # kubectl undoes the quoting in a raw path, so a slash would lead to another object
        if name is not None and not re.fullmatch(NAME_PATTERN, name):
            fail(f"{name!r} is not a name in Kubernetes, which takes lower-case letters, digits, hyphens and dots")
    try:
        yield Kubectl.configured(context, kubeconfig)
    except ApiError as error:
        fail(printable(str(error)))
