from enum import StrEnum
from typing import Annotated

import typer

from queuescaler.cli.common import JsonLogs, duration, fail, log_to_stderr, need_extra, run_until_signalled
from queuescaler.cli.output.nonblocking import unblocked_stdio

Namespace = Annotated[str, typer.Option(help="The namespace that the chart is installed in.")]
Name = Annotated[str, typer.Option(help="The name of the chart's Service and Lease.")]
Watched = Annotated[list[str] | None, typer.Option(help="Serve only this namespace. Repeat it for more.")]
LeaseDuration = Annotated[
    float, typer.Option(parser=duration, metavar="DURATION", help="With no renewal, until another replica takes over.")
]
RenewDeadline = Annotated[
    float, typer.Option(parser=duration, metavar="DURATION", help="With no renewal, until the leader stops acting.")
]
MIN_RENEW_DEADLINE = 5.0  # seconds: two tries
OPERATOR_PACKAGES = "cryptography", "kopf", "kubernetes"


class Certificates(StrEnum):
    ISSUE = "issue"
    PROVIDED = "provided"


def operator(
    namespace: Namespace = "queuescaler",
    name: Name = "queuescaler",
    watch_namespace: Watched = None,
    max_queuescalers: Annotated[int, typer.Option(min=1, help="Refuse any past this many.")] = 1000,
    external_metrics: Annotated[bool, typer.Option(help="Serve the external metrics API, if no one else does.")] = True,
    certificates: Annotated[
        Certificates, typer.Option(help="Who fills the TLS Secret: the operator, or something like cert-manager.")
    ] = Certificates.ISSUE,
    host: Annotated[str | None, typer.Option(help="The address to listen on; all by default.")] = None,
    https_port: Annotated[int, typer.Option(min=0, max=65535, help="For the external metrics API.")] = 10250,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="For Prometheus, pressure and the probes.")] = 8080,
    lease_duration: LeaseDuration = "15s",  # type: ignore[assignment]
    renew_deadline: RenewDeadline = "10s",  # type: ignore[assignment]
    json_logs: JsonLogs = False,
) -> None:
    """Run the controller and its servers. The Helm chart does this for you.

    \b
    Example:
      queuescaler operator --namespace queuescaler
    """
    need_extra("operator", "this command", *OPERATOR_PACKAGES)
    from queuescaler.cli.assembly import Ports, operate
    from queuescaler.kube.client.api import ApiError
    from queuescaler.kube.install.installation import Installation
    from queuescaler.kube.install.leadership import LeaseTimes
    from queuescaler.kube.operator import Options

    if not MIN_RENEW_DEADLINE <= renew_deadline < lease_duration:
        fail(f"--renew-deadline must be at least {MIN_RENEW_DEADLINE:.0f}s, and shorter than --lease-duration")
    log_to_stderr(as_json=json_logs)
    options = Options(
        installation=Installation(namespace, name),
        watched_namespaces=watch_namespace or [],
        issue_certificates=certificates is Certificates.ISSUE,
        max_queuescalers=max_queuescalers,
        lease_times=LeaseTimes(lease_duration, renew_deadline),
    )
    try:
        with unblocked_stdio():
            run_until_signalled(operate(options, Ports(host, http_port, https_port if external_metrics else None)))
    except (ApiError, OSError) as error:
        fail(str(error))


def before_uninstall(
    namespace: Namespace = "queuescaler",
    name: Name = "queuescaler",
    watch_namespace: Watched = None,
    lease_duration: LeaseDuration = "15s",  # type: ignore[assignment]
    renew_deadline: RenewDeadline = "10s",  # type: ignore[assignment]
) -> None:
    """Wake every workload that is scaled to zero. The chart's pre-delete hook runs this.

    \b
    Example:
      queuescaler before-uninstall --namespace queuescaler
    """
    need_extra("operator", "this command", *OPERATOR_PACKAGES)
    from queuescaler.kube.client.api import ApiError
    from queuescaler.kube.client.connection import connect
    from queuescaler.kube.install.installation import Installation
    from queuescaler.kube.install.leadership import LeaseTimes
    from queuescaler.kube.install.uninstall import wake_all

    async def run() -> None:
        async with connect() as api:
            times = LeaseTimes(lease_duration, renew_deadline)
            await wake_all(api, Installation(namespace, name), watch_namespace or [], times)

    log_to_stderr()
    try:
        run_until_signalled(run())
    except (ApiError, OSError) as error:
        fail(str(error))
