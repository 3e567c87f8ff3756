"""One reading of a Celery app's queues.

A prefetched task counts as waiting, and not as buffered. With Celery's defaults the buffers hold four tasks for each
slot, so they are the first backlog that a fleet which is too small has, and often the only one.
"""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from redis.asyncio import Redis

from queuescaler.queues.celery import remarks
from queuescaler.queues.celery.budget import Budget
from queuescaler.queues.celery.commands import NO_CLUSTER, send
from queuescaler.queues.celery.hearing import Hearing
from queuescaler.queues.celery.keys import Keys
from queuescaler.queues.celery.ledger import Account, Ledger, Seen
from queuescaler.queues.celery.lists import TaskList
from queuescaler.queues.celery.names import our_nodes
from queuescaler.queues.celery.overtaken import Overtaken
from queuescaler.queues.celery.unacked import Taken, Unacked
from queuescaler.queues.celery.upcoming import upcoming
from queuescaler.queues.celery.workers import Worker
from queuescaler.queues.reader import never_seen
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect, pair
from queuescaler.queues.total import total_of
from queuescaler.resource.celery import Celery
from queuescaler.scaling.sample import Held, Problem, Reading, Remark, Share, UnmeasurableError

LEAST_GAP_SECONDS = 0.2  # between readings that only wait for heartbeats
STUCK_AFTER = 10.0  # seconds in a buffer, while another worker is idle


class CeleryReader:
    def __init__(self, options: Celery, *, pod_prefix: str | None = None) -> None:
        self._names, self._acks_late, self._keys = options.names, options.acks_late, Keys(options)
        self._hearing = Hearing(self._keys, our_nodes(options.worker_names, pod_prefix))
        self._budget, self._epoch, self._read_at = Budget(), 0, -math.inf
        self._never_seen = list(self._names)
        self.start_over()

    @property
    def improving(self) -> bool:
        return self._hearing.is_new or any(each.scanning for each in self._all_lists())

    def start_over(self) -> None:
        """The workers are kept, since their own counts don't depend on the way to Redis."""
        self._epoch += 1
        self._lists = {name: [TaskList(key) for key in self._keys.lists(name)] for name in self._names}
        self._unacked, self._overtaken = Unacked(self._keys, self._names), Overtaken()
        self._ledger = Ledger(len(self._names), acks_late=self._acks_late)
        self._hearing.workers.take_started()

    async def aclose(self) -> None:
        await self._hearing.aclose()

    async def read(self, client: Client) -> Reading:
        if not isinstance(client, Redis):
            raise UnmeasurableError(Problem.UNSUPPORTED_SERVER, NO_CLUSTER)
        await self._hearing.follow(client)
        if self._hearing.is_new:
            await asyncio.sleep(max(0, self._read_at + LEAST_GAP_SECONDS - time.monotonic()))
        server_time = await self._read_keys(client)
        missing = await self._missing(client) if await self._has_a_sign(client) else [remarks.NO_SIGN]

        self._read_at = now = time.monotonic()
        self._hearing.workers.forget_the_departed(now)
        workers = self._hearing.workers.live(now)
        active = sum(worker.last.active for worker in workers)
        # What was overtaken goes back to its list, unless it is a long task that is acknowledged late.
        put_back = set() if self._acks_late else self._overtaken.tags.intersection(self._unacked.gone)
        gone = [each for tag, each in self._unacked.gone.items() if tag not in put_back]
        due = {tag: each for tag, each in self._unacked.ours.items() if (each.eta or 0) <= server_time}
        self._overtaken.follow(due, workers, now)
        prefetched = self._prefetched(due, workers)
        seen = [self._seen(name, list(due.values()), prefetched, gone, server_time) for name in self._names]
        if self._ledger.follow(seen, self._hearing.workers.take_started(), active if workers else None, now):
            self._hearing.saw_tasks_taken(now)

        self._hearing.saw_redis_answer()
        doubt = self._hearing.doubt(now)
        unsure = doubt not in (None, remarks.NEVER_HEARD) or self._unacked.has_guesses or self._unacked.overflows
        held = _deal([row for worker in workers for row in worker.held(now)], self._ledger.accounts)
        shares = []
        for name, account, each, rows in zip(self._names, self._ledger.accounts, seen, held, strict=True):
            lists, taken = self._lists[name], [each for each in self._unacked.ours.values() if each.queue == name]
            ages = [
                *(now - at for at, _ in islice(account.cohorts, 1)),
                *(each.least_age(server_time) for each in lists),
                *(server_time - each.due_at for each in prefetched if each.queue == name),
            ]
            etas = [*(eta for each in lists for eta in each.etas()), *(each.eta for each in taken if each.eta)]
            reading = Reading(
                waiting=each.waiting,
                in_flight=account.running,
                oldest_age=max(0, *ages) if each.waiting else None,
                arrived=account.arrived,
                completed=account.completed,
                epoch=self._epoch,
                held=rows,
                estimated=unsure or any(each.is_estimate for each in lists) or (self._acks_late and bool(prefetched)),
                in_order=not any(each.length for each in lists[1:]),
                upcoming=upcoming(etas, server_time),
            )
            shares.append(Share(name, "", reading))
        noted = (*missing, doubt, *self._left_out(active), self._stuck(prefetched, workers, server_time))
        return replace(total_of(shares, self._epoch), remarks=tuple(each for each in noted if each))

    def _all_lists(self) -> list[TaskList]:
        return [each for lists in self._lists.values() for each in lists]

    async def _read_keys(self, client: Redis) -> float:
        """The lists and the index go in one round trip, so that a task is seldom in both or neither."""
        lists, budget = self._all_lists(), self._budget
        budget.refill()
        sharers = 2 * max(1, sum(bool(each.length) for each in lists))
        asked = [each.commands(budget, sharers) for each in lists]
        commands: list[Command] = [("TIME",), self._unacked.command, *(each for some in asked for each in some)]
        clock, index, *replies = await send(client, commands)
        seconds, microseconds = (expect(part, int) for part in pair(clock))
        now, rest = seconds + microseconds / 1e6, iter(replies)
        for each, some in zip(lists, asked, strict=True):
            each.follow(list(islice(rest, len(some))), now, budget)
        await self._unacked.follow(client, index, budget)
        for each in lists:
            await each.scan(client, now, budget)
        return now

    async def _has_a_sign(self, client: Redis) -> bool:
        """An empty list has no key, but a queue that was ever used has left a binding."""
        if self._hearing.workers.heard_at > -math.inf or any(each.length for each in self._all_lists()):
            return True
        exchanges = dict.fromkeys([*self._names, "celery", "celery.pidbox"])
        (found,) = await send(client, [("EXISTS", *map(self._keys.bindings, exchanges))])
        return bool(expect(found, int))

    async def _missing(self, client: Redis) -> list[Remark]:
        """Another queue's keys must not make a misspelt name look like an empty queue."""
        self._never_seen = [name for name in self._never_seen if not any(each.length for each in self._lists[name])]
        if self._never_seen:
            bound = await send(client, [("EXISTS", self._keys.bindings(name)) for name in self._never_seen])
            self._never_seen = [name for name, found in zip(self._never_seen, bound, strict=True) if not found]
        arrived = {name: account.arrived for name, account in zip(self._names, self._ledger.accounts, strict=True)}
        return [never_seen(name) for name in self._never_seen if not arrived[name]]

    def _prefetched(self, due: dict[bytes, Taken], workers: Sequence[Worker]) -> list[Taken]:
        """With late acknowledgements, the oldest entries are the tasks that are running."""
        entries = sorted((each for tag, each in due.items() if tag not in self._overtaken.tags), key=lambda e: e.due_at)
        return entries[sum(worker.most_running for worker in workers) :] if self._acks_late else entries

    def _seen(self, name: str, due: list[Taken], prefetched: list[Taken], gone: list[Taken], now: float) -> Seen:
        lists = self._lists[name]
        listed, taken = sum(each.due(now) for each in lists), sum(each.queue == name for each in due)
        left = sum(each.queue == name and (each.eta or 0) <= now for each in gone)
        # Those that left a list and are not among the new entries have passed through a buffer unseen.
        passed = sum(each.taken for each in lists) - self._unacked.new[name]
        return Seen(
            present=listed + taken,
            waiting=listed + sum(each.queue == name for each in prefetched),
            left=left + max(0, passed),
            # Workers take from the first list that has a task, so a backlog in a later one proves nothing.
            exact=next((each.exact for each in lists if each.in_use), False),
        )

    def _stuck(self, prefetched: list[Taken], workers: Sequence[Worker], now: float) -> Remark | None:
        stuck = sum(now - each.due_at > STUCK_AFTER for each in prefetched)
        return remarks.prefetched(stuck) if stuck and any(not worker.last.active for worker in workers) else None

    def _left_out(self, active: int) -> Iterator[Remark]:
        if (stranded := len(self._overtaken.tags) - (active if self._acks_late else 0)) > 0:
            yield remarks.stranded(stranded)
        if self._unacked.overflows:
            yield remarks.TOO_MANY if self._unacked.ours else remarks.TOO_MANY_OF_OTHERS


def _deal(rows: list[Held], accounts: Sequence[Account]) -> Iterator[tuple[Held, ...]]:
    """Heartbeats name no queue, so each gets rows for as many tasks as it is thought to have running."""
    rows = sorted(rows, key=lambda row: row.seconds)
    for account in accounts:
        dealt, room = [], account.running
        while rows and room > 0:
            row = rows.pop()
            dealt.append(row._replace(entries=min(row.entries, room)))
            if row.entries > room:
                rows.append(row._replace(entries=row.entries - room))
            room -= row.entries
        yield tuple(dealt)
