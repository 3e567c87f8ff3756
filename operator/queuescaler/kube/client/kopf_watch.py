"""One spell of watching, with kopf, until anything goes wrong with it.

Only `on.event` handlers are used: they put no finalizer or annotation on anyone's object. kopf runs in a thread of
its own, because on exit it cancels every task in its event loop, and in the main thread it takes the signals.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import kopf

from queuescaler.kube.client.api import LIST_TIMEOUT, PAGE, TIMEOUT
from queuescaler.kube.client.resources import Object, Resource

RENEW_EVERY = 20  # seconds; a connection that has died in silence is then found out in time
STOP_TIMEOUT = 15.0

# Takes the kind, the event's type (None for an object that was listed), and the object.
OnEvent = Callable[[Resource, str | None, Object], None]


async def watch(resources: Sequence[Resource], namespaces: Sequence[str], on_event: OnEvent) -> str:
    """Returns why it ended. No namespaces means all."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    ended: asyncio.Future[str] = loop.create_future()

    def unless_ended(call: Callable[..., None], *arguments: Any) -> None:
        if not ended.done():
            call(*arguments)

    def end(why: str) -> None:
        loop.call_soon_threadsafe(unless_ended, ended.set_result, why)

    def forward(*event: Any) -> None:
        loop.call_soon_threadsafe(unless_ended, on_event, *event)

    async def operate() -> None:
        try:
            await kopf.operator(
                registry=_registry(resources, forward),
                settings=_settings(),
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
                stop_flag=stop,
            )
            end("kopf stopped")
        except Exception as error:
            end(repr(error))
        finally:
            stop.set()  # kopf waits for it in an executor thread, which asyncio.run would join for ever

    alarm, clients = _OnError(end), logging.getLogger("kopf._cogs.clients")
    clients.addHandler(alarm)
    thread = threading.Thread(target=asyncio.run, args=[operate()], daemon=True)
    thread.start()
    try:
        return await asyncio.shield(ended)
    finally:
        ended.cancel()
        clients.removeHandler(alarm)
        stop.set()
        await asyncio.to_thread(thread.join, STOP_TIMEOUT)


class _OnError(logging.Handler):
    """After a 429, a timeout or a refused connection, kopf tries again for ever, and only its log says so."""

    def __init__(self, report: Callable[[str], None]) -> None:
        super().__init__(logging.ERROR)
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self._report(record.getMessage())


def _registry(resources: Sequence[Resource], on_event: OnEvent) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    for watched in resources:
        # Naming the group keeps kopf from scanning every API, where one that is down would end it.
        @kopf.on.event(watched.api_version, watched.plural, id=watched.plural, param=watched, registry=registry)
        async def forward(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
            on_event(param, event["type"], dict(event["object"]))

    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.networking.connect_timeout = TIMEOUT
    settings.networking.request_timeout = LIST_TIMEOUT
    settings.networking.error_backoffs = ()  # the caller starts again, from a fresh list
    settings.queueing.idle_timeout = 0.1  # a worker for each listed object would otherwise keep it in memory
    settings.watching.chunk_size = PAGE
    settings.watching.server_timeout = RENEW_EVERY  # the API server takes only a whole number
    settings.watching.client_timeout = RENEW_EVERY + 5
    settings.watching.reconnect_backoff = 1
    return settings
