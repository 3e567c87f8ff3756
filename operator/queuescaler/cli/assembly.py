"""Puts the operator together from kube/ and serving/, which don't know each other."""

import gc
import sys
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.connection import connect
from queuescaler.kube.operator import Operator, Options
from queuescaler.kube.queries import Access, Answers
from queuescaler.serving import external_metrics, monitoring, pressure
from queuescaler.serving.front_proxy import FrontProxy
from queuescaler.serving.monitoring import Health, OperatorSeries
from queuescaler.serving.prometheus import Reports
from queuescaler.serving.server import listening

# Each turn replaces the objects of the one before, and leaves no cycles. At Python's default of 700, a thousand loops
# set off several collections a second, of up to 200 ms each, that find next to nothing.
NEW_OBJECTS_PER_COLLECTION = 50_000
# While another thread renders /metrics or parses a list, the event loop waits this long after each system call.
SECONDS_PER_THREAD_SWITCH = 0.001


class Ports(NamedTuple):
    host: str | None
    http: int
    https: int | None  # None turns the external metrics API off


async def operate(options: Options, ports: Ports) -> None:
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(SECONDS_PER_THREAD_SWITCH)
    async with AsyncExitStack() as stack:
        api, proxy = await stack.enter_async_context(connect()), FrontProxy()
        series = OperatorSeries(lambda: health_of(operator, api))
        install = None if ports.https is None else proxy.install
        operator: Operator = Operator(api, options, install, lambda report: series.lateness.observe(report.late))
        answers, access = Answers(operator.context, operator.leadership), Access(api)

        reports = Reports(operator.context.latest)
        probes = monitoring.application(reports, series, liveness=operator.liveness, readiness=operator.readiness)
        guard = pressure.token_guard(access.user_of, access.allows)
        signal = [pressure.route(partial(answers.status_of, from_memory=True), guard)]
        probes.add_routes(signal)
        await stack.enter_async_context(listening(probes, ports.host, ports.http))
        if ports.https is not None:
            metrics = external_metrics.application(proxy, access.allows, answers.status_of)
            metrics.add_routes(signal)
            await stack.enter_async_context(listening(metrics, ports.host, ports.https, proxy.listening_context))
        await operator.run()


def health_of(operator: Operator, api: Api) -> Health:
    failing = sum(len(store.failures()) for store in operator.context.cache.values())
    return Health(operator.leadership.leading, operator.turn_errors, api.requests, failing)
