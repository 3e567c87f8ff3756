import math
import os
import socket
from collections.abc import Callable
from contextlib import nullcontext

from queuescaler.backpressure.concurrency import Aimd, Slots
from queuescaler.backpressure.dispatcher import Dispatcher
from queuescaler.backpressure.group import Group
from queuescaler.backpressure.handler import Batches, Handler
from queuescaler.backpressure.history import History
from queuescaler.backpressure.link import Link
from queuescaler.backpressure.message import Message
from queuescaler.backpressure.outcomes import Policy
from queuescaler.backpressure.retries import Retries
from queuescaler.backpressure.signals import on_signals
from queuescaler.queues.redis.connections import Client


class Worker:
    """Hands each message of one stream to `handler`, at least once, and acknowledges it when that returns."""

    def __init__(
        self,
        redis: Client,
        stream: str,
        group: str,
        handler: Callable[[Message], object] | Batches,
        *,
        concurrency: int = 1,
        adaptive: Aimd | None = None,
        slow_start: float = 0,
        timeout: float | None = None,
        retries: Retries = Retries(),  # noqa: B008 (it is frozen)
        claim_after: float = 30,
        skip_keys_done_within: float | None = None,
        expire_after: float = math.inf,
        delete_when_done: bool = False,
        keep_finished: float | None = None,
    ) -> None:
        if concurrency < 1 or claim_after < 1 or slow_start < 0 or expire_after <= 0:
            raise ValueError("concurrency and claim_after must be at least 1, and no time negative")
        horizon = retries.total_delay() + retries.attempts * claim_after
        if skip_keys_done_within is not None and skip_keys_done_within < horizon:
            raise ValueError(f"skip_keys_done_within must cover the retries and claims, which can take {horizon:g}s")
        link, name = Link(redis), f"{os.environ.get('POD_NAME') or socket.gethostname()}#{os.getpid()}"
        self._dispatcher = Dispatcher(
            Group(link, stream, group, name, claim_after),
            History(link, stream, group, keep_finished),
            Handler(handler, timeout),
            Slots(concurrency, adaptive, slow_start),
            retries,
            Policy(skip_keys_done_within, expire_after, delete_when_done),
        )

    def stop(self) -> None:
        """`run` returns once the work in hand is done."""
        self._dispatcher.stop()

    async def run(self, *, stop_on_signals: bool = True) -> None:
        """Until `stop`, SIGTERM or Ctrl-C. A second signal ends the work in hand, and gives its messages back.

        It outlives a Redis that is down, and raises the errors that take a person to mend: WRONGTYPE and NOPERM.
        """
        with on_signals(self.stop, self._dispatcher.abort) if stop_on_signals else nullcontext():
            await self._dispatcher.run()
