"""What producers and workers have in common in Redis."""

import re

from redis.exceptions import ResponseError

from queuescaler.queues.redis.connections import Client


def beside(stream: str, suffix: str) -> str:
    """A key in the stream's hash slot, so that one script can use both on a Cluster."""
    return f"{stream}:{suffix}" if re.search("{[^}]+}", stream) else f"{{{stream}}}:{suffix}"


def check_client(redis: Client) -> None:
    if redis.get_encoder().decode_responses:
        raise ValueError("the Redis client must not have decode_responses=True, since a message may be binary")


async def create_group(redis: Client, stream: str, group: str) -> None:
    """At the start of the stream, so that nothing sent before the first worker is skipped."""
    try:
        await redis.xgroup_create(stream, group, "0", mkstream=True)
    except ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
