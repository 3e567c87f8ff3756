"""With no cluster, what would be in Secrets is in the environment."""

import os
import re
from dataclasses import replace

from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import Endpoint, parse_url, resolve
from queuescaler.queues.streams.sampler import Sampler
from queuescaler.resource.spec import Redis, SecretKey
from queuescaler.scaling.sample import Problem, UnmeasurableError

URL_VARIABLE = "QUEUESCALER_REDIS_URL"


def sampler_for(redis: Redis) -> Sampler:
    async def locate() -> Endpoint:
        if url := os.environ.get(URL_VARIABLE):
            return replace(parse_url(url.strip()), cluster=redis.cluster)
        return await resolve(redis, _read_secret, namespace=None)

    return Sampler(Connections(), locate, redis.groups())


async def _read_secret(source: SecretKey) -> bytes:
    variable = re.sub("[^A-Z0-9]", "_", f"QUEUESCALER_SECRET_{source.name}_{source.key}".upper())
    if variable not in os.environ:
        raise UnmeasurableError(Problem.SECRET_MISSING, f"With no cluster, set {variable} or {URL_VARIABLE}.")
    return os.fsencode(os.environ[variable])
