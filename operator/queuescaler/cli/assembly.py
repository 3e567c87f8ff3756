"""Puts the operator together from kube/ and serving/, which don't know each other."""

import asyncio
import gc
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from queuescaler.kube.client.api import connect
from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.watches import Watches
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.install.leadership import Leadership
from queuescaler.kube.install.registration import Registration
from queuescaler.kube.queries.access import Access
from queuescaler.kube.queries.answers import Answers
from queuescaler.kube.reconcile.controller import Controller
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.serving import external_metrics, monitoring, pressure
from queuescaler.serving.front_proxy import FrontProxy
from queuescaler.serving.operator_series import OperatorSeries
from queuescaler.serving.prometheus import Reports
from queuescaler.serving.server import listening

# Each turn replaces the objects of the one before, and leaves no cycles. At Python's default of 700, a thousand loops
# set off several collections a second, of up to 200 ms each, that find next to nothing.
NEW_OBJECTS_PER_COLLECTION = 50_000
# While another thread renders /metrics or parses a list, the event loop waits this long after each system call.
SECONDS_PER_THREAD_SWITCH = 0.001


@dataclass(frozen=True)
class Options:
    installation: Installation
    watched_namespaces: Sequence[str]
    external_metrics: bool
    issue_certificates: bool
    most_queuescalers: int
    host: str | None
    https_port: int
    http_port: int


async def operate(options: Options) -> None:
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(SECONDS_PER_THREAD_SWITCH)
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect())
        cache, proxy = new_cache(), FrontProxy()
        watches = Watches(api, cache, options.watched_namespaces)
        install = proxy.install if options.external_metrics else None
        registration = Registration(api, options.installation, install, issue=options.issue_certificates)
        leadership = Leadership(api, options.installation)
        series = OperatorSeries(lambda: leadership.leading, api.requests)
        context = OperatorContext(
            api.guarded(leadership.require_leader),
            cache,
            serving_metrics=lambda: registration.ours,
            uninstalling=lambda: leadership.uninstalling,
            on_report=lambda report: series.lateness.observe(report.late),
        )
        controller, answers = Controller(context, options.most_queuescalers), Answers(context, leadership)

        def liveness() -> str | None:
            stalled = controller.stalled()
            return f"{len(stalled)} loops have stalled, such as that of {stalled[0]}" if stalled else None

        def readiness() -> str | None:
            return None if leadership.has_looked else "starting"

        probes = monitoring.application(Reports(context.latest), series, liveness=liveness, readiness=readiness)
        access = Access(api)
        guard = pressure.token_guard(access.user_of, access.allows)
        signal = [pressure.route(partial(answers.status_of, from_memory=True), guard)]
        probes.add_routes(signal)
        await stack.enter_async_context(listening(probes, options.host, options.http_port))
        if options.external_metrics:
            metrics = external_metrics.application(proxy, access.allows, answers.status_of)
            metrics.add_routes(signal)
            await stack.enter_async_context(
                listening(metrics, options.host, options.https_port, proxy.listening_context)
            )

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watches.run())
            tasks.create_task(registration.run())
            await watches.filled.wait()
            await registration.settled.wait()
            await leadership.run(controller.run)
