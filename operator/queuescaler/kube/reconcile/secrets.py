"""Reads the Secrets that a QueueScaler names, from its own namespace only."""

import base64
from http import HTTPStatus

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import SECRETS
from queuescaler.resource.spec import SecretKey
from queuescaler.scaling.sample import Problem, UnmeasurableError


class Secrets:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._last_read: dict[SecretKey, bytes] = {}

    async def read(self, source: SecretKey) -> bytes:
        try:
            secret = await self._api.get(SECRETS.path(self._namespace, source.name))
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                raise _missing(f"There is no Secret {source.name!r}.") from None
            if error.code != HTTPStatus.FORBIDDEN and source in self._last_read:
                return self._last_read[source]  # an API server that is down must not blind us to Redis
            raise _missing(f"The Secret {source.name!r} can't be read: {error}") from None
        if source.key not in secret.get("data", {}):
            raise _missing(f"The Secret {source.name!r} has no key {source.key!r}.")
        self._last_read[source] = base64.b64decode(secret["data"][source.key])
        return self._last_read[source]


def _missing(message: str) -> UnmeasurableError:
    return UnmeasurableError(Problem.SECRET_MISSING, message)
