"""Spare pods above the load. The count of late messages says how many, and the clock says when."""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import SURPRISE_SIGMAS, sigmas

MINUTE, MINUTES = 60, 60
MAX_PODS_PER_EPISODE = 4
MAX_QUIET_SECONDS = 120  # or lateness that keeps coming back would be one endless episode
MARGIN = 0.5  # of the late share that is allowed. Aiming at all of it would miss the target half of the time
FADE_SECONDS = 15_000  # so that half is gone in about three hours
LAST_POD = 0.05  # fades as if there were this much more, or it would never go
IDLE_MINUTES = 15  # after which the traffic has ended, unless the clock expects more
PUNCTUAL_MINUTES = 30  # for which lumps must have come as they did an hour before


class Timetable(NamedTuple):
    """Lumps from cron come at the same minutes of each hour."""

    arrivals: tuple[int, ...] = (0,) * MINUTES  # in each minute of the hour, when it last went by
    trusted: bool = False
    minute: int = 0  # the present one, since 1970
    arriving: int = 0
    punctual_for: int = 0  # minutes

    def learn(self, clock: float, arrived: int) -> "Timetable":
        now, (arrivals, trusted, minute, arriving, punctual_for) = int(clock // MINUTE), self
        if now == minute:
            return Timetable(arrivals, trusted, now, arriving + arrived, punctual_for)
        if self._is_lump(arriving):
            punctual_for *= self.expects(minute * MINUTE, MINUTE)
            trusted = punctual_for > 0 and (trusted or punctual_for >= PUNCTUAL_MINUTES)
        passed = {each % MINUTES: arriving if each == minute else 0 for each in range(max(minute, now - MINUTES), now)}
        counts = tuple(passed.get(each, count) for each, count in enumerate(arrivals))
        return Timetable(counts, trusted, now, arrived, punctual_for + 1)

    def expects(self, clock: float, seconds: float) -> bool:
        minutes = range(int(clock // MINUTE), int((clock + seconds) // MINUTE) + 1)[:MINUTES]
        return self._is_lump(max(self.arrivals[minute % MINUTES] for minute in minutes))

    def had_traffic(self, minutes: int) -> bool:
        return self.arriving > 0 or any(self.arrivals[(self.minute - 1 - ago) % MINUTES] for ago in range(minutes))

    def _is_lump(self, messages: int) -> bool:
        return sigmas(messages, sum(self.arrivals) / MINUTES) > SURPRISE_SIGMAS


class Lateness(NamedTuple):
    """What one sample adds. Each message counts as the share of a pod that a late one lacked."""

    late: float
    allowed: float  # by those that were on time
    overdue: bool  # a message waits past its drain time
    excused: bool  # messages wait for something that more pods would not mend


class Reserve(NamedTuple):
    pods: float = 0.0
    timetable: Timetable = Timetable()
    episode: float | None = None  # the pods that the present one adds when it ends; None if it is excused
    episode_ends_at: float | None = None

    def learn(self, clock: float, seconds: float, arrived: int, new: Lateness, quiet: float) -> "Reserve":
        """An episode ends after `quiet` seconds with nothing overdue. Only then is its cause known."""
        pods, timetable, ends_at = self.pods, self.timetable.learn(clock, arrived), self.episode_ends_at
        episode = self.episode if ends_at else 0.0
        if new.overdue or new.excused or (new.late and not ends_at):
            ends_at = clock + min(quiet, MAX_QUIET_SECONDS)
        episode = None if episode is None or new.excused else min(episode + new.late, MAX_PODS_PER_EPISODE)
        if new.late and not timetable.expects(clock - quiet, quiet):
            timetable = timetable._replace(trusted=False, punctual_for=0)
        if ends_at and clock >= ends_at:  # whole pods were kept, and were too few: up to them, it counts double
            pods, ends_at = min(math.ceil(pods), pods + (episode or 0)) + (episode or 0), None
        pods = max(0, pods - (pods + LAST_POD) * seconds / FADE_SECONDS - MARGIN * new.allowed)
        return Reserve(pods if pods and timetable.had_traffic(MINUTES) else 0, timetable, episode, ends_at)

    def kept(self, clock: float, lead: float) -> int:
        """The pods to ask for now, if they take `lead` seconds to start."""
        timetable = self.timetable
        wanted = timetable.expects(clock, lead) if timetable.trusted else timetable.had_traffic(IDLE_MINUTES)
        return math.ceil(self.pods) if wanted else 0
