"""One reading of a Celery app's queues.

A task waits in a list, and then in `unacked`, where a worker has prefetched it. `tasks.py` follows it through both.
It has begun when it leaves them or, if `acks.py` finds that it is acknowledged late, when a worker reports a start.
The heartbeats say how many tasks each worker has started and is running, and `ledger.py` matches those counts with
the tasks that were seen.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, groupby, islice

from redis.asyncio import Redis

from queuescaler.queues.celery import diagnostics
from queuescaler.queues.celery.acks import Acks
from queuescaler.queues.celery.formats import Keys, tag_of
from queuescaler.queues.celery.heartbeats import Heartbeats, Subscription
from queuescaler.queues.celery.ledger import Ledger
from queuescaler.queues.celery.lists import TaskList
from queuescaler.queues.celery.tasks import Tasks, count
from queuescaler.queues.celery.unacked import Unacked
from queuescaler.queues.celery.wire import LARGE, Wire
from queuescaler.queues.reader import PodNames, Quota, never_seen, total_of
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.replies import expect, pair
from queuescaler.resource.queues import Celery
from queuescaler.scaling.sample import Begun, Held, Problem, Reading, Remark, Share, UnmeasurableError, Upcoming

NO_CLUSTER = "Celery does not run on a Redis Cluster. Give the address of its broker, without redis.cluster."
FIRST_LOOK_SECONDS, LEAST_GAP_SECONDS = 5.0, 0.2  # for which a single look waits for heartbeats, and between readings
ROUND = 1.25  # heartbeat intervals, in which every worker is heard
MAX_READINGS_UNSUBSCRIBED = 15  # and not seconds, which also pass while Redis is down
MAX_AHEAD = 2000  # seconds; of a task that is due later, nothing is said
SAMPLED_NODES = 32  # of a list, for its size. Each is a large message, or up to 8 kB of small ones


class CeleryReader:
    def __init__(
        self,
        options: Celery,
        pods: PodNames | None = None,
        waited: Mapping[str, float] = {},
        quota: Quota | None = None,
    ) -> None:
        self._quota = (quota or Quota()).join(self)
        self._names, self._keys, self._waited, self._wire = options.names, Keys(options), waited, Wire()
        self._workers, self._acks = Heartbeats(options.worker_names, pods), Acks(late=options.acks_late)
        self._subscription: Subscription | None = None
        self._epoch = self._readings_unsubscribed = 0
        self._joined_at = self._taken_unheard_at = -math.inf
        self._never_seen = list(self._names)
        self.start_over()

    @property
    def improving(self) -> bool:
        return self._is_new or any(each.unread for each in self._all_lists)

    def start_over(self) -> None:
        """The workers are kept, since their own counts don't depend on the way to Redis."""
        keys, wire = self._keys, self._wire
        self._lists = {name: [TaskList(name, keys.list_of(name, n), wire) for n in keys.steps] for name in self._names}
        self._all_lists = list(chain(*self._lists.values()))
        self._unacked, self._tasks = Unacked(keys, self._names, wire), Tasks(self._all_lists, self._waited)
        self._ledger = Ledger(self._lists, self._tasks, self._workers, self._acks)
        self._workers.take_stock(time.monotonic())
        self._epoch, self._started = self._epoch + 1, 0

    async def aclose(self) -> None:
        self._quota.leave(self)
        subscription, self._subscription = self._subscription, None
        if subscription:
            await subscription.leave(self._workers.hear)

    async def read(self, client: Client) -> Reading:
        if not isinstance(client, Redis):
            raise UnmeasurableError(Problem.UNSUPPORTED_SERVER, NO_CLUSTER)
        await self._subscribe(client)
        workers, tasks, unacked, last = self._workers, self._tasks, self._unacked, self._tasks.time
        self._wire.begin(client)
        noted = await self._missing()
        self._started += workers.take_stock(time.monotonic())  # first, so that the keys show each of these starts
        redis_time = await self._read_keys()
        self._ledger.follow(self._started)
        subscribed = self._subscription and self._subscription.since < math.inf
        self._readings_unsubscribed = 0 if subscribed else self._readings_unsubscribed + 1
        self._started, self._waited = 0, {}
        moved = (
            tasks.passed
            or any(not each.began for each in tasks.left)
            or any(each.taken >= last > 0 for each in tasks.due)
        )
        self._taken_unheard_at = tasks.time if moved and not workers.ours else self._taken_unheard_at

        doubt, overflows = self._doubt(), unacked.horizon > -math.inf
        unheard = doubt in (diagnostics.REFUSED, diagnostics.UNANSWERED, diagnostics.UNHEARD)
        held_back = not workers.active and not all(task.began for task in tasks.due)  # so they are idle for a reason
        listed = (cohorts[0].arrived for cohorts in tasks.listed.values() if cohorts and not held_back)
        deaf = workers.count_the_deaf(min(listed, default=math.inf))
        noted += [*([doubt] if doubt else ()), *(() if unheard else diagnostics.on_workers(tasks, workers, deaf))]
        if overflows:  # a worker that stops puts its tasks back in their list, where they are seen
            noted.append(diagnostics.TOO_MANY if tasks.taken else Remark(*diagnostics.TOO_MANY[:2]))
        if refused := self._wire.refused:
            noted.append(Remark("SizesUnknown", f"Redis refuses {refused}, so large messages are read in batches."))
        shares = [
            Share(name, "", self._reading(name, redis_time, unheard, unheard or overflows)) for name in self._names
        ]
        total = total_of(shares, self._epoch)
        held = total.held or tuple(row for worker in workers.live for row in worker.held(tasks.time))
        unsure = total.estimated or doubt not in (None, diagnostics.NEVER_HEARD) or bool(unacked.guessed) or overflows
        return replace(total, held=held, estimated=unsure, remarks=tuple(noted), slots=workers.slots, deaf=deaf)

    def _reading(self, name: str, redis_time: float, unheard: bool, blind: bool) -> Reading:
        """With no heartbeats, each entry is in flight: it is running, or a task that is running is ahead of it."""
        ledger, tasks, lists, now = self._ledger, self._tasks, self._lists[name], self._tasks.time
        due = [task for task in tasks.due if task.arrival.queue == name]
        claimed = [task.arrival for task in due if not (task.began or unheard)]
        waiting = [*claimed, *chain(*(tasks.listed[each.key] for each in lists))]
        # No new pod can take what a worker holds for later, but one must be there when it is due.
        later = ((each.arrival.arrived - now, 0) for each in tasks.taken.values() if each.arrival.queue == name)
        guessed = any(task.began and not self._acks.is_sure(task) for task in due)
        return Reading(
            waiting=count(waiting),
            in_flight=len(due) if unheard else ledger.running[name],
            oldest_age=max((now - each.arrived for each in waiting), default=None),
            arrived=ledger.arrived[name],
            completed=ledger.completed[name],
            epoch=self._epoch,
            held=tuple(Held("", now - task.taken, 1) for task in due if unheard),
            estimated=guessed or any(each.is_estimate for each in lists),
            in_order=not any(each.length for each in lists[1:]),
            upcoming=_upcoming(chain(later, ((eta - redis_time, 1) for each in lists for eta in each.etas.values()))),
            begun=tuple(Begun(each.messages, 0, None) if blind else each for each in ledger.waits[name]),
            claimed=len(claimed),
            blind=blind,
        )

    async def _read_keys(self) -> float:
        """Returns Redis's time. The lists and the index go in one round trip, so that a task is seldom in neither."""
        lists, wire, unacked = self._all_lists, self._wire, self._unacked
        lengths = await wire.send(*(("LLEN", each.key) for each in lists))
        filled = {each: length for each, length in zip(lists, lengths, strict=True) if expect(length, int) > 0}
        sizes = await wire.sizes([("MEMORY USAGE", each.key, "SAMPLES", SAMPLED_NODES) for each in filled])
        for (each, length), size in zip(filled.items(), sizes, strict=True):
            each.size = size / length
        room, with_etas = self._quota.room(self), sum(bool(each.etas) for each in lists)
        for each in filled:
            each.make_room(room, with_etas + (not each.etas))
        entries_first = unacked.guessed or self._tasks.time == -math.inf  # or large messages would leave them no turn
        to_read = [each for each in filled if each.size <= LARGE or not entries_first]
        asked = [[("LLEN", each.key), *(each.commands(2 * len(filled)) if each in to_read else ())] for each in lists]
        clock, index, *replies = await wire.send(("TIME",), unacked.command(room), *chain(*asked))
        seconds, microseconds = (expect(part, int) for part in pair(clock))
        redis_time, now, rest = seconds + microseconds / 1e6, time.monotonic(), iter(replies)
        for each, some in zip(lists, asked, strict=True):
            each.follow(list(islice(rest, len(some))), redis_time)
        await unacked.follow(index)
        gone, put_back = self._tasks.taken.keys() - unacked.entries.keys(), dict[bytes, str]()
        for each in lists:
            if each.tail in gone:  # a worker that stops returns its tasks there
                last = wire.allows(len(gone), each.size)
                put_back |= dict.fromkeys(map(tag_of, await each.read(-last, last)), each.key)
            await each.scan(redis_time)
        self._tasks.follow(unacked, put_back, now, redis_time)
        self._quota.use(self, len(unacked.entries) + sum(len(each.etas) for each in lists))
        return redis_time

    async def _missing(self) -> list[Remark]:
        """An empty list has no key, but a queue that was ever used has left a binding."""
        keys, names = self._keys, [name for name in self._never_seen if not self._ledger.arrived[name]]
        own = [("EXISTS", keys.bindings(name), *(each.key for each in self._lists[name])) for name in names]
        usual = "EXISTS", keys.bindings("celery"), keys.bindings("celery.pidbox")
        in_use, *found = await self._wire.send(usual, *own) if names else [True]
        self._never_seen = [name for name, signs in zip(names, found, strict=True) if not signs]
        in_use = in_use or self._workers.ours or len(self._never_seen) < len(self._names)
        return [never_seen(name) for name in self._never_seen] if in_use else [diagnostics.NO_SIGN]

    async def _subscribe(self, client: Redis) -> None:
        """After a failover the client is another, while the workers and their counts are the same."""
        pool = client.connection_pool
        if not self._subscription or self._subscription.pool is not pool:
            await self.aclose()
            channels = self._keys.channels(pool.connection_kwargs.get("db", 0))
            self._subscription, self._joined_at = (
                Subscription.join(pool, channels, self._workers.hear),
                time.monotonic(),
            )
        elif self._is_new:
            await asyncio.sleep(max(0, self._tasks.time + LEAST_GAP_SECONDS - time.monotonic()))

    @property
    def _is_new(self) -> bool:
        return self._doubt() is diagnostics.LISTENING and time.monotonic() < self._joined_at + FIRST_LOOK_SECONDS

    def _doubt(self) -> Remark | None:
        workers, subscription = self._workers, self._subscription
        if not subscription or subscription.refused:
            return diagnostics.REFUSED
        if self._readings_unsubscribed > MAX_READINGS_UNSUBSCRIBED:
            return diagnostics.UNANSWERED
        if time.monotonic() < max(self._joined_at, subscription.since) + ROUND * workers.interval or workers.undecided:
            return diagnostics.LISTENING
        if self._taken_unheard_at > workers.heard_at and not workers.ours:
            return diagnostics.UNHEARD
        return (
            diagnostics.NEVER_HEARD if workers.heard_at == -math.inf else diagnostics.SILENT if workers.silent else None
        )


def _upcoming(tasks: Iterable[tuple[float, int]]) -> tuple[Upcoming, ...]:
    """In groups, each half as far ahead again as the last."""
    ahead = sorted(each for each in tasks if 0 < each[0] <= MAX_AHEAD)
    groups = (list(group) for _, group in groupby(ahead, key=lambda each: int(math.log(max(1, each[0]), 1.5))))
    return tuple(Upcoming(group[0][0], sum(tasks for _, tasks in group)) for group in groups)
