"""GET /pressure/NAMESPACE/NAME, for producers in any language. ?stream=KEY asks about one queue."""

import re
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from http import HTTPStatus

from aiohttp import web

from queuescaler.resource.spec import GROUP, PLURAL
from queuescaler.resource.status import PressureStatus, Status
from queuescaler.runtime.reporting import Key
from queuescaler.serving.server import NAME, Allows, RefusalError, StatusOf, current_status

Authenticate = Callable[[str], Awaitable[Mapping[str, object] | None]]
Guard = Callable[[web.Request, Key], Awaitable[None]]


def token_guard(authenticate: Authenticate, allows: Allows) -> Guard:
    async def guard(request: web.Request, key: Key) -> None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        user = await authenticate(token.strip()) if scheme.lower() == "bearer" and token.strip() else None
        if user is None:
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "send a ServiceAccount token as Authorization: Bearer")
        action = {"verb": "get", "group": GROUP, "resource": PLURAL, "namespace": key.namespace, "name": key.name}
        if not await allows(user, action):
            raise RefusalError(HTTPStatus.FORBIDDEN, f"{user['user']} may not get the QueueScaler {key}")

    return guard


def route(status_of: StatusOf, guard: Guard | None) -> web.RouteDef:
    async def pressure(request: web.Request) -> web.Response:
        key = Key(request.match_info["namespace"], request.match_info["name"])
        if not all(re.fullmatch(NAME, part) for part in key):
            raise RefusalError(HTTPStatus.NOT_FOUND, "no QueueScaler can have that name")
        if guard:
            await guard(request, key)
        status = await current_status(status_of, key)
        told = status.pressure
        if told and "stream" in request.query:
            told = _of_one_queue(status, request.query["stream"])
        if told is None:
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, f"the queue of {key} is not being measured")
        return web.json_response(told.model_dump(by_alias=True) | {"desiredReplicas": status.desired_replicas})

    return web.get("/pressure/{namespace}/{name}", pressure)


def _of_one_queue(status: Status, name: str) -> PressureStatus | None:
    """A stream that only a pattern covers gets the pattern's answer."""
    streams = status.streams or ()
    found = [each for each in streams if each.name == name] or [
        each for each in streams if fnmatchcase(name, each.name)
    ]
    if streams and not found:
        raise RefusalError(HTTPStatus.NOT_FOUND, "this QueueScaler has no such stream")
    return found[0].pressure if len(streams) > 1 else status.pressure
