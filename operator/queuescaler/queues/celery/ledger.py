"""Running totals for each queue.

The heartbeats count every task, but up to 2 s late, and name no queue. The keys show at once which queue a task left,
but miss those that come and go between two readings. So each departure that is seen is matched with a start that a
heartbeat reports. A start that is left over was an unseen arrival, and a departure that is left over was a removal.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MATCH_WITHIN = 7.0  # seconds
MEMORY_TASKS = 200  # by which unseen ones are shared out
MAX_COHORTS = 512


class Seen(NamedTuple):
    """One queue's keys at one reading."""

    present: int  # due tasks, in its lists or unacknowledged
    waiting: int  # those of them that wait for a live worker
    left: int  # at least this many went since the last reading
    exact: bool  # no more than that did


@dataclass
class Account:
    arrived: int = 0
    completed: int = 0
    running: int = 0
    present: int | None = None
    unmatched: deque[tuple[float, int]] = field(default_factory=deque)  # departures, and when they were seen
    cohorts: deque[tuple[float, int]] = field(default_factory=deque)  # the waiting tasks, and when they arrived
    traffic: float = 0.0  # recent arrivals that were seen
    credit: float = 0.0  # the fraction of an unseen task that rounding owes it

    def see(self, seen: Seen, now: float) -> int:
        """Returns the departures."""
        before = seen.present if self.present is None else self.present
        left = max(seen.left, before - seen.present)
        arrivals, self.present = seen.present - before + left, seen.present
        self.arrived, self.traffic = self.arrived + arrivals, self.traffic + arrivals
        if left:
            self.unmatched.append((now, left))
        return left

    def age(self, arrivals: int, waiting: int, at: float) -> None:
        """Takes it that tasks are begun in the order of their arrival."""
        if added := max(arrivals, waiting - _count(self.cohorts)):
            self.cohorts.append((at, added))
        _drop(self.cohorts, _count(self.cohorts) - waiting)
        if len(self.cohorts) > MAX_COHORTS:
            rows = list(self.cohorts)
            self.cohorts = deque((rows[at][0], _count(rows[at : at + 2])) for at in range(0, len(rows), 2))


class Ledger:
    def __init__(self, queues: int, *, acks_late: bool) -> None:
        self.accounts = [Account() for _ in range(queues)]
        self._acks_late = acks_late
        self._time: float | None = None

    def follow(self, seen: Sequence[Seen], started: int, active: int | None, now: float) -> int:
        """`active` is None if no worker is heard. Returns the departures that were seen."""
        accounts, before = self.accounts, [account.arrived for account in self.accounts]
        left = sum(account.see(each, now) for account, each in zip(accounts, seen, strict=True))
        running = [account.running for account in accounts]
        finished = max(0, sum(running) + started - (active or 0))
        reported = finished if self._acks_late else started
        if active is None:
            reported = max(reported, sum(_count(account.unmatched) for account in accounts))
            finished = reported + (0 if self._acks_late else sum(running))
        gone = self._match(reported, seen, now)
        if self._acks_late:
            done = gone
            shares = apportion(active or 0, [each.present - each.waiting for each in seen])
        else:
            begun = [earlier + new for earlier, new in zip(running, gone, strict=True)]
            done = apportion(min(finished, sum(begun)), begun)
            shares = [each - ended for each, ended in zip(begun, done, strict=True)]
            found = apportion((active or 0) - sum(shares), [each.present for each in seen])  # at a worker's first beat
            shares = [each + more for each, more in zip(shares, found, strict=True)]
        fading = MEMORY_TASKS / max(MEMORY_TASKS, sum(account.traffic for account in accounts))
        for account, each, ended, share, arrived in zip(accounts, seen, done, shares, before, strict=True):
            account.completed, account.running = account.completed + ended, share
            account.traffic *= fading
            account.age(account.arrived - arrived, each.waiting, (now + (self._time or now)) / 2)
        self._time = now
        return left

    def _match(self, reported: int, seen: Sequence[Seen], now: float) -> list[int]:
        """Shares out the tasks that the heartbeats report."""
        unmatched = [_count(account.unmatched) for account in self.accounts]
        shares = apportion(min(reported, sum(unmatched)), unmatched)
        for account, share in zip(self.accounts, shares, strict=True):
            _drop(account.unmatched, share)
            while account.unmatched and now - account.unmatched[0][0] > MATCH_WITHIN:
                account.unmatched.popleft()
        if unseen := reported - sum(shares):
            pairs = zip(self.accounts, seen, strict=True)
            weights = [(account.traffic + 1) * (1e-6 if each.exact else 1) for account, each in pairs]
            for account, weight in zip(self.accounts, weights, strict=True):
                account.credit += unseen * weight / sum(weights)
            for place, share in enumerate(apportion(unseen, [max(0, each.credit) for each in self.accounts])):
                self.accounts[place].credit -= share
                self.accounts[place].arrived += share
                shares[place] += share
        return shares


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares that add up to the total, by the largest remainder."""
    weights = weights if any(weights) else [1] * len(weights)
    whole = sum(weights)
    exact = [max(0, total) * weight / whole for weight in weights]
    shares = [int(each) for each in exact]
    for place in sorted(range(len(exact)), key=lambda at: shares[at] - exact[at])[: max(0, total - sum(shares))]:
        shares[place] += 1
    return shares


def _count(rows: Sequence[tuple[float, int]]) -> int:
    return sum(count for _, count in rows)


def _drop(rows: deque[tuple[float, int]], count: int) -> None:
    while count > 0 and rows:
        at, oldest = rows.popleft()
        if oldest > count:
            rows.appendleft((at, oldest - count))
        count -= oldest
