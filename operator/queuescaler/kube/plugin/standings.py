"""What `queuescaler report` reads: the QueueScalers and nothing else, so the `view` role is enough."""

from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from queuescaler.kube.client.cache import key_of
from queuescaler.kube.client.resources import QUEUESCALERS, Object
from queuescaler.kube.plugin.evidence import STATUS_DEAD_AFTER
from queuescaler.kube.plugin.kubectl import Kubectl
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import LateEpisode, Status
from queuescaler.runtime.hindsight import WEEK, age, target_of
from queuescaler.runtime.reporting import Key
from queuescaler.runtime.review import Advice, advice_for, broken_promises

_UNREADABLE = Advice("Unreadable", "This version can't read its spec or its status. Compare them with docs/fields.md.")
_STALE = Advice("Stale", "The operator is not reporting on it. Check that it runs, and the chart's watchNamespaces.")


class Standing(NamedTuple):
    key: Key
    marks: list[str]  # broken, stale, late, paused, advising
    advice: Advice | None
    on_time_target: float | None = None
    on_time_percent: float | None = None
    pod_use_percent: float | None = None
    last_episode: LateEpisode | None = None
    late_this_week: int | None = None  # in the episodes that missed the target, if any did

    def rank(self) -> tuple[object, ...]:
        """What is not looked after, then what is late, what was late, and what wastes."""
        percent = 100 if self.on_time_percent is None else self.on_time_percent
        late = "late" in self.marks
        return (
            not {"broken", "stale"} & set(self.marks),
            not late,
            percent if late else 100,
            self.late_this_week is None,
            -(self.late_this_week or 0),
            -self.advice.spare_pods if self.advice else 1,
            self.key,
        )


async def standings(kubectl: Kubectl, namespace: str | None, now: datetime) -> list[Standing]:
    """Worst first."""
    listed = await kubectl.get(QUEUESCALERS.path(namespace))
    return sorted((_standing(found, now) for found in listed["items"] or ()), key=Standing.rank)


def _standing(found: Object, now: datetime) -> Standing:
    try:
        scaler, status = QueueScaler.parse(found), Status.model_validate(found.get("status", {}))
    except ValidationError:
        return Standing(key_of(found), ["broken"], _UNREADABLE)
    ready, keeping_up, target = status.condition("Ready"), status.condition("KeepingUp"), target_of(scaler.spec)
    advice, measuring = advice_for(scaler.spec, status, now), status.condition("Measuring")
    old = not status.last_sample_time or age(status.last_sample_time, now) > STATUS_DEAD_AFTER
    # One that the operator has said it is not sampling is broken, and that explains its age.
    stale = (
        old and not (measuring and measuring.status == "Unknown")
    ) or status.observed_generation != scaler.generation
    percent, use = (None, None) if old else (status.on_time_percent, status.pod_use_percent)
    last = next((each for each in reversed(status.late_episodes or ()) if age(each.until, now) < WEEK), None)
    overdue = not old and last and last.until == status.last_sample_time and keeping_up and keeping_up.status == "False"
    marks = {
        "broken": (ready and ready.status == "False") or (advice and advice.is_fault),
        "stale": stale,
        "late": overdue or (percent is not None and percent < target),
        "paused": scaler.paused_at is not None,
        "advising": scaler.spec.mode == "Advise",
    }
    missed = broken_promises(status, now)
    return Standing(
        scaler.key,
        [mark for mark, holds in marks.items() if holds],
        _STALE if stale else advice,
        target,
        percent,
        use,
        last,
        sum(each.late for each in missed) if missed else None,
    )
