"""RQ's options."""

from typing import Annotated

from pydantic import Field

from queuescaler.resource.queues import JobLibrary


class Rq(JobLibrary):
    key_prefix: Annotated[str, Field(max_length=128, pattern="^[-A-Za-z0-9_.:/{}]+$")] = "rq"
    """What RQ's keys begin with: the workers' RQ_KEY_PREFIX."""
