"""Plays one history against each way of sizing the fleet, side by side and over one span."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from queuescaler.backtest.history import History
from queuescaler.backtest.runs import KEDA, OURS, Comparison, Run, just_on_time
from queuescaler.resource.spec import Spec
from queuescaler.runtime.loop import settings_for, with_hints
from queuescaler.runtime.schedules import Schedules
from queuescaler.scaling.decision import Estimates
from queuescaler.simulation.autoscalers.keda import ScaledObject
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.behaviour import Behaviour

POINTS = 500  # in a trace, while messages arrive
# A ScaledObject that never keeps up must not stretch every row. Past the last deadline, it gets the less of these.
KEDA_OVERTIME_SECONDS, KEDA_OVERTIME_SHARE = 3600.0, 0.1


def compare(
    history: History,
    spec: Spec,
    behaviour: Behaviour,
    *,
    drain_times: Sequence[float] = (),
    against: ScaledObject | None = None,
    start_replicas: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    """The span is from the first message until every row has finished the last."""
    drain_times = drain_times or [min(spec.drain_times().values())]
    start = next(each for each in (start_replicas, history.source.replicas, spec.min_replicas) if each is not None)
    ours = [_our_run(history, spec, behaviour, start, drain_time) for drain_time in drain_times]
    keda = [_keda_run(history, spec, behaviour, start, drain_times, against)] if against else []
    step = max(1, (history.seconds + max(drain_times)) / POINTS)
    fixed = [just_on_time(history, behaviour, drain_time, step) for drain_time in drain_times]
    last_deadline = history.seconds + max(drain_times)

    for time in _times(history.seconds):
        for run in ours + keda:
            run.play_until(time)
        progress(min(ours[0].world.ledger.succeeded / history.count, time / max(1, history.seconds)))
        busy = any(run.unfinished for run in ours) or any(time < run.finished_at for run in fixed)
        if not busy and not any(_may_yet_finish(run, last_deadline) for run in keda):
            break

    rows = []
    for drain_time, our_run, fixed_run in zip(drain_times, ours, fixed, strict=True):
        rows += [our_run.row(drain_time), fixed_run.row(time), *(run.row(drain_time) for run in keda)]
    return Comparison(history.count, time, rows)


def _times(traffic_seconds: float) -> Iterator[float]:
    """The steps are short after the last message, so that the span ends soon after the work does."""
    time, step = 0.0, max(1, traffic_seconds / POINTS)
    while True:
        overtime = time - traffic_seconds
        time = min(time + step, traffic_seconds) if overtime < 0 else time + max(1, overtime / POINTS)
        yield time


def _may_yet_finish(run: Run, last_deadline: float) -> bool:
    """With no pods it may sleep for ever, as it does below activationLagCount."""
    overtime = min(KEDA_OVERTIME_SECONDS, KEDA_OVERTIME_SHARE * last_deadline) if run.world.replicas else 0
    return run.unfinished > 0 and run.world.now <= last_deadline + overtime


def _our_run(history: History, spec: Spec, behaviour: Behaviour, start: int, drain_time: float) -> Run:
    """The core is told what the manifest says, and has to learn the rest, as it would in a cluster."""
    schedules = Schedules(spec.schedules)

    def scheduled(time: float) -> int:
        return schedules.floor(datetime.fromtimestamp(history.source_time(time), UTC))

    run = Run(OURS, history, behaviour, min(max(start, spec.min_replicas), spec.max_replicas), [drain_time])
    QueueScaler(
        hints=with_hints(Estimates(), spec),
        interval=spec.interval,
        scheduled=scheduled if spec.schedules and history.source.is_unix_time else None,
        skips_idle_time=True,
    ).attach(run.world, replace(settings_for(spec), drain_time=drain_time))
    return run


def _keda_run(
    history: History, spec: Spec, behaviour: Behaviour, start: int, drain_times: Sequence[float], model: ScaledObject
) -> Run:
    run = Run(KEDA, history, behaviour, min(max(start, model.min_replicas), model.max_replicas), drain_times)
    model.attach(run.world, settings_for(spec))
    return run
