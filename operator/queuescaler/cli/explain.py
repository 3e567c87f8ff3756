import asyncio
from typing import Annotated

import typer

from queuescaler.cli.common import fail


def explain(
    name: Annotated[str, typer.Argument(help="The QueueScaler's name.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")] = None,
    context: Annotated[str | None, typer.Option(help="A context in your kubeconfig, or in KUBECONFIG.")] = None,
) -> None:
    """Say why a QueueScaler in the cluster decided as it did, and what to do next.

    \b
    Example:
      kubectl queuescaler explain emails -n shop
    """
    from datetime import UTC, datetime

    from queuescaler.cli.explanation import explanation
    from queuescaler.kube.client.api import ApiError, connect, default_namespace
    from queuescaler.kube.queries.evidence import gather
    from queuescaler.runtime.reporting import Key

    async def ask() -> str:
        async with connect(context) as api:
            evidence = await gather(api, Key(namespace or default_namespace(context), name))
        return explanation(evidence, datetime.now(UTC))

    try:
        typer.echo(asyncio.run(ask()))
    except ApiError as error:
        fail(str(error))
