"""With no cluster, what would be in Secrets is in the environment."""

import logging
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache

from queuescaler.queues.readers import reader_for
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import Endpoint, Tls, parse_url, resolve
from queuescaler.queues.sampler import Sampler
from queuescaler.resource.spec import Redis, SecretKey
from queuescaler.scaling.sample import Problem, UnmeasurableError

URL_VARIABLE = "QUEUESCALER_REDIS_URL"

log = logging.getLogger(__name__)


def sampler_for(redis: Redis, *, may_sleep: bool = False) -> Sampler:
    return Sampler(Connections(), locator(redis), reader_for(redis, may_sleep=may_sleep))


def locator(redis: Redis) -> Callable[[], Awaitable[Endpoint]]:
    warn_once = cache(log.warning)  # the address is looked up again and again

    async def locate() -> Endpoint:
        if url := os.environ.get(URL_VARIABLE):
            found = parse_url(url.strip())
            return replace(found, cluster=redis.cluster, tls=_tls_for(found, redis, warn_once))
        return await resolve(redis, _read_secret, namespace=None)

    return locate


def _tls_for(found: Endpoint, redis: Redis, warn: Callable[[str], None]) -> Tls | None:
    """The URL says whether TLS is on, and the manifest how. Its Secrets are optional: they may be for the cluster."""
    if not redis.tls:
        return found.tls
    if not found.tls:
        warn(f"spec.redis.tls is not used, because {URL_VARIABLE} is not a rediss:// URL.")
        return None

    def read_together(what: str, *sources: SecretKey | None) -> list[bytes | None]:
        variables = [_variable_for(source) for source in sources if source]
        missing = [variable for variable in variables if variable not in os.environ]
        if missing:
            warn(f"The {what} of spec.redis.tls is not used. To use it, set {' and '.join(missing)}.")
        if missing or not variables:
            return [None] * len(sources)
        return [os.fsencode(os.environ[variable]) for variable in variables]

    (ca,) = read_together("CA", redis.tls.ca_from)
    cert, key = read_together("client certificate", redis.tls.cert_from, redis.tls.key_from)
    return Tls(ca, cert, key, redis.tls.server_name)


async def _read_secret(source: SecretKey) -> bytes:
    variable = _variable_for(source)
    if variable not in os.environ:
        raise UnmeasurableError(Problem.SECRET_MISSING, f"With no cluster, set {variable} or {URL_VARIABLE}.")
    return os.fsencode(os.environ[variable])


def _variable_for(source: SecretKey) -> str:
    return re.sub("[^A-Z0-9]", "_", f"QUEUESCALER_SECRET_{source.name}_{source.key}".upper())
