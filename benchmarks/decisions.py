"""Plays the workloads of scenarios.toml in the simulator, with QueueScaler and with a model of KEDA.

QueueScaler is told the drain time and the replica bounds. The tuned KEDA is picked for each workload after the fact.
"""

import argparse
import math
import signal
import tomllib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from queuescaler.simulation.autoscalers.keda import Keda
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.scenario import Scenario, Score, mean_score, parse_scenario, play

SCENARIOS = Path(__file__).with_name("scenarios.toml")
SEEDS = 3
MAX_LATE = 0.01
THRESHOLDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)
WINDOWS = (0, 60, 300)
FALLBACKS = 3  # settings to try on every seed when none is on time
TRACE_SECONDS = 10

COLUMNS = f"{'late':>6} {'cost':>6} {'starts':>6} {'wait':>6} {'worst':>6} {'killed':>6}"
LEGEND = f"""Simulated; each figure is the mean of {SEEDS} seeds.
late: messages not begun within the drain time; * marks more than {MAX_LATE:.0%}. cost: pod time over work time.
wait, worst: the mean and the longest wait, in seconds. killed: jobs that outlasted a removed pod's grace period."""


class Row(NamedTuple):
    ours: Score
    stock: Score
    tuned: Score | None = None
    setting: Keda | None = None


def load() -> dict[str, Scenario]:
    return {name: parse_scenario(table) for name, table in tomllib.loads(SCENARIOS.read_text()).items()}


def on_time(score: Score) -> bool:
    return score.late <= MAX_LATE


def measure(scenario: Scenario, *, grid: bool) -> Row:
    @cache
    def once(autoscaler, run):
        return play(replace(scenario, seed=scenario.seed + 1000 * run), autoscaler)

    def mean(autoscaler):
        return mean_score([once(autoscaler, run) for run in range(SEEDS)])

    row = Row(mean(QueueScaler()), mean(Keda()))
    if not grid:
        return row
    setting = tune(dict(screen(scenario, partial(once, run=0))), mean)
    return row._replace(tuned=mean(setting), setting=setting)


def screen(scenario: Scenario, score_once) -> Iterator[tuple[Keda, Score]]:
    """Every setting on one seed, but for thresholds above one that has turned out too high."""
    yield Keda(), score_once(Keda())
    knee = scenario.behaviour.downstream_slots / scenario.behaviour.slots
    caps = [None] if math.isinf(knee) else [None, math.ceil(knee)]
    for counts_pending, window, cap in product((False, True), WINDOWS, caps):
        least_late = 1.0
        for threshold in THRESHOLDS:
            setting = Keda(
                threshold=threshold,
                counts_pending=counts_pending,
                stabilization_window=window,
                polling_interval=5,
                cooldown_period=max(30, window),
                max_replicas=cap,
            )
            score = score_once(setting)
            yield setting, score
            least_late = min(least_late, score.late)
            if score.late > least_late + 10 * MAX_LATE:
                break


def tune(screened: dict[Keda, Score], mean) -> Keda:
    """The cheapest setting that is on time over all seeds, or else the least late."""
    for setting in sorted(screened, key=lambda setting: screened[setting].cost):
        if on_time(screened[setting]) and on_time(mean(setting)):
            return setting
    closest = sorted(screened, key=lambda setting: screened[setting].late)[:FALLBACKS]
    return min(closest, key=lambda setting: mean(setting).late)


def cells(score: Score) -> str:
    late = f"{'' if on_time(score) else '*'}{score.late:.1%}"
    waits = f"{score.mean_wait:6.1f} {score.longest_wait:6.0f}"
    return f"{late:>6} {score.cost:6.2f} {score.starts:6.0f} {waits} {score.killed:6.0f}"


def describe(setting: Keda) -> str:
    trigger = "streamLength" if setting.counts_pending else "lagCount"
    cap = f", at most {setting.max_replicas} pods" if setting.max_replicas else ""
    window = "no behavior" if setting.stabilization_window is None else f"window {setting.stabilization_window:.0f}s"
    return f"{trigger} {setting.threshold}, {window}{cap}"


def compare(scenarios: dict[str, Scenario], *, grid: bool) -> None:
    titles = ["QueueScaler", "KEDA's defaults", "KEDA, tuned"][: 2 + grid]
    width = max(map(len, scenarios))
    print(LEGEND, end="\n\n")
    print(" " * width, *(title.ljust(len(COLUMNS)) for title in titles), sep=" | ")
    print(" " * width, *[COLUMNS] * len(titles), sep=" | ")
    rows = []
    with ProcessPoolExecutor() as pool:
        for name, row in zip(scenarios, pool.map(partial(measure, grid=grid), scenarios.values()), strict=True):
            tuned = [cells(row.tuned), describe(row.setting)] if grid else []
            print(name.ljust(width), cells(row.ours), cells(row.stock), *tuned, sep=" | ", flush=True)
            rows.append(row)
    print(f"\nQueueScaler is on time in {sum(on_time(row.ours) for row in rows)} of {len(rows)}.")
    for column, title in enumerate(titles[1:], 1):
        summarize(title, [(row.ours, row[column]) for row in rows])


def summarize(title: str, pairs: list[tuple[Score, Score]]) -> None:
    """Costs are compared only where the peer is on time, since it is cheap to be late."""
    ratios = [ours.cost / peer.cost for ours, peer in pairs if on_time(peer)]
    line = f"{title}: on time in {len(ratios)}."
    if ratios:
        line += (
            f" There, our cost over its cost is {geometric_mean(ratios):.2f} (geometric mean; worst {max(ratios):.2f})."
        )
    print(line)


def trace(name: str, scenario: Scenario) -> None:
    def show(sample, decision):
        if sample.time % TRACE_SECONDS == 0:
            queue, alarm = sample.queue, f" [{decision.alarm.trouble}]" if decision.alarm else ""
            counts = (sample.time, queue.waiting, queue.oldest_age or 0, queue.in_flight, sample.fleet.ready)
            print(*(f"{count:8.0f}" for count in (*counts, decision.replicas)), end="  ")
            print(f"{decision.reason}{alarm}: {decision.message}")

    print(name)
    print(*(f"{title:>8}" for title in ("time", "waiting", "oldest", "pending", "ready", "desired")))
    score = play(scenario, QueueScaler(on_decision=show))
    print(COLUMNS, cells(score), sep="\n")


def main() -> None:
    scenarios = load()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", action="extend", choices=scenarios, metavar="NAME", help="these workloads")
    parser.add_argument("--no-grid", action="store_true", help="skip tuning KEDA, which takes most of the time")
    parser.add_argument("--trace", action="store_true", help=f"print one seed's decisions, every {TRACE_SECONDS} s")
    options = parser.parse_args()
    chosen = {name: scenarios[name] for name in options.only or scenarios}
    if options.trace:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # a trace is long, and is often piped into `head`
        for name, scenario in chosen.items():
            trace(name, scenario)
    else:
        compare(chosen, grid=not options.no_grid)


if __name__ == "__main__":
    main()
