"""What the endpoints share: the listener, the status that they answer from, and errors in the form of a v1 Status."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web

from queuescaler.resource.status import Status
from queuescaler.runtime.loop import ActionError
from queuescaler.runtime.reporting import Key

NAME = "[a-z0-9][-a-z0-9.]{0,62}"

# Takes a SubjectAccessReview's user fields and its resourceAttributes.
Allows = Callable[[Mapping[str, object], Mapping[str, str]], Awaitable[bool]]
# None if there is no such QueueScaler. Raises LookupError if there is no current answer for it.
StatusOf = Callable[[Key], Awaitable[Status | None]]


class RefusalError(Exception):
    def __init__(self, code: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.code = code


@web.middleware
async def as_status(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusalError as refusal:
        return _status(refusal.code, str(refusal))
    except web.HTTPError as error:
        return _status(HTTPStatus(error.status), error.reason)
    except ActionError:
        return _status(HTTPStatus.SERVICE_UNAVAILABLE, "the API server could not be asked")


def _status(code: HTTPStatus, message: str) -> web.Response:
    """With no Retry-After, which would keep one of the cluster's few HPA workers retrying."""
    body = {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "reason": code.phrase.replace(" ", ""),
        "message": message,
        "code": code,
    }
    return web.json_response(body, status=code)


async def current_status(status_of: StatusOf, key: Key) -> Status:
    try:
        status = await status_of(key)
    except LookupError as error:
        raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
    if status is None:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"there is no QueueScaler {key}")
    return status


@asynccontextmanager
async def listening(
    app: web.Application, host: str | None, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Serves while the block runs, and gives the port, which is a free one if 0 was asked for."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
