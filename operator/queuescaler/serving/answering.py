"""What the endpoints that speak of one QueueScaler are handed."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus

from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Key
from queuescaler.serving.errors import RefusalError

NAME = "[a-z0-9][-a-z0-9.]{0,62}"

# Takes a SubjectAccessReview's user fields and its resourceAttributes.
Allows = Callable[[Mapping[str, object], Mapping[str, str]], Awaitable[bool]]
# None if there is no such QueueScaler. Raises LookupError if there is no current answer for it.
StatusOf = Callable[[Key], Awaitable[Status | None]]


async def current_status(status_of: StatusOf, key: Key) -> Status:
    try:
        status = await status_of(key)
    except LookupError as error:
        raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
    if status is None:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"there is no QueueScaler {key}")
    return status
