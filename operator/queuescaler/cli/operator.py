from enum import StrEnum
from typing import Annotated

import typer

from queuescaler.cli.common import fail, log_to_stderr, run_until_signalled


class Certificates(StrEnum):
    ISSUE = "issue"
    PROVIDED = "provided"


def operator(
    namespace: Annotated[str, typer.Option(help="The namespace that the chart is installed in.")] = "queuescaler",
    name: Annotated[str, typer.Option(help="The name of the chart's Service and Lease.")] = "queuescaler",
    watch_namespace: Annotated[
        list[str] | None, typer.Option(help="Serve only this namespace. Repeat it for more.")
    ] = None,
    external_metrics: Annotated[bool, typer.Option(help="Serve the external metrics API, if no one else does.")] = True,
    certificates: Annotated[
        Certificates, typer.Option(help="Who fills the TLS Secret: the operator, or something like cert-manager.")
    ] = Certificates.ISSUE,
    host: Annotated[str | None, typer.Option(help="The address to listen on; all by default.")] = None,
    https_port: Annotated[int, typer.Option(min=0, max=65535, help="For the external metrics API.")] = 8443,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="For Prometheus and the probes.")] = 8080,
) -> None:
    """Run the controller and its servers. The Helm chart does this for you.

    \b
    Example:
      queuescaler operator --namespace queuescaler
    """
    from queuescaler.cli.assembly import Options, operate
    from queuescaler.kube.api import ApiError
    from queuescaler.kube.installation import Installation

    log_to_stderr()
    options = Options(
        installation=Installation(namespace, name),
        watched_namespaces=watch_namespace or [],
        external_metrics=external_metrics,
        issue_certificates=certificates is Certificates.ISSUE,
        host=host,
        https_port=https_port,
        http_port=http_port,
    )
    try:
        run_until_signalled(operate(options))
    except (ApiError, OSError) as error:
        fail(str(error))
