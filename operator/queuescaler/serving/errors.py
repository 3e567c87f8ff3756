"""Errors as Kubernetes clients expect them: a v1 Status."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web

from queuescaler.runtime.loop import ActionError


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
