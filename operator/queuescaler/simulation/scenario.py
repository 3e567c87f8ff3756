"""A whole workload, playing it against an autoscaler, and how well that did."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.traffic import Message, Traffic
from queuescaler.simulation.world import World

TAIL_SECONDS = 300.0  # played after the last deadline, so that a slow scale-down is paid for
OVERTIME = 20  # a run that still has work may go on to this many times its length
STEP_SECONDS = 10.0


class Autoscaler(Protocol):
    def attach(self, world: World, settings: Settings) -> None:
        """Sets the timers by which it scales this world. It keeps no state from one world to the next."""


@dataclass(frozen=True, slots=True)
class Incident:
    at: float
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the behaviour
    evict: float = 0.0  # share of the pods
    unready_for: float = 0.0  # seconds, of the oldest pod

    def apply(self, world: World) -> None:
        world.change(**self.changes)
        world.cluster.evict(self.evict)
        if self.unready_for and world.cluster.pods:
            world.cluster.make_unready(world.cluster.pods[0], self.unready_for)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    settings: Settings
    behaviour: Behaviour = field(default_factory=Behaviour)
    traffic: Traffic = field(default_factory=Traffic)
    incidents: Sequence[Incident] = ()
    initial_replicas: int = 1
    seed: int = 1


class Score(NamedTuple):
    late: float  # share of messages that were not begun within the drain time, including those that were lost
    cost: float  # pod time over the least that the work needs
    starts: float
    mean_wait: float
    longest_wait: float
    killed: float  # messages in progress when a removed pod's grace period ended
    messages: float
    pod_seconds: float


def parse_scenario(table: Mapping[str, Any]) -> Scenario:
    """From one flat table of the fields of Settings, Behaviour, Traffic and Scenario. Any other key is a TypeError."""
    rest = dict(table)
    settings, behaviour = Settings(**_take(rest, Settings)), Behaviour(**_take(rest, Behaviour))
    traffic = Traffic(**_take(rest, Traffic))
    incidents = [
        Incident(**_take(changes, Incident), changes=changes) for changes in map(dict, rest.pop("incidents", ()))
    ]
    for incident in incidents:
        replace(behaviour, **incident.changes)  # so that a mistake shows now, and not in the middle of a run
    return Scenario(settings=settings, behaviour=behaviour, traffic=traffic, incidents=incidents, **rest)


def _take(table: dict[str, Any], kind: type) -> dict[str, Any]:
    return {each.name: table.pop(each.name) for each in fields(kind) if each.name in table}


def prepare(scenario: Scenario, autoscaler: Autoscaler, messages: Iterable[Message] | None = None) -> World:
    """The world at time 0. `messages`, such as a real stream's, replace the scenario's traffic."""
    drain_time = scenario.settings.drain_time
    world = World(scenario.behaviour, replicas=scenario.initial_replicas, drain_time=drain_time, seed=scenario.seed)
    world.feed(scenario.traffic.messages(scenario.seed) if messages is None else messages)
    for incident in scenario.incidents:
        world.timers.at(incident.at, partial(incident.apply, world))
    autoscaler.attach(world, scenario.settings)
    return world


def play(scenario: Scenario, autoscaler: Autoscaler, messages: Iterable[Message] | None = None) -> Score:
    world = prepare(scenario, autoscaler, messages)
    while (arrival := world.next_arrival) is not None:
        world.run_until(arrival)
    end = world.now + scenario.settings.drain_time + TAIL_SECONDS
    world.run_until(end)
    while world.has_work and world.now < OVERTIME * end:
        world.run_until(world.now + STEP_SECONDS)
    return score_of(world)


def score_of(world: World) -> Score:
    """A message that still waits counts with its wait so far, so that leaving it there earns nothing."""
    ledger, stream, cluster = world.ledger, world.stream, world.cluster
    unbegun = (*stream.waiting, *(entry for entry in stream.pending.values() if not entry.begun))
    read_with_noack = (
        entry
        for pod in cluster.pods + cluster.terminating
        for entry in pod.buffer
        if entry.sequence not in stream.pending
    )
    waits = [world.now - entry.arrived_at for entry in (*unbegun, *read_with_noack)]
    late = ledger.late + sum(wait > ledger.drain_time for wait in waits) + stream.trimmed + ledger.dropped
    return Score(
        late=late / max(1, stream.added),
        cost=cluster.pod_seconds / ledger.work_seconds if ledger.work_seconds else float("inf"),
        starts=cluster.starts,
        mean_wait=(ledger.total_wait + sum(waits)) / max(1, ledger.begun + len(waits)),
        longest_wait=max([ledger.longest_wait, *waits]),
        killed=ledger.killed,
        messages=stream.added,
        pod_seconds=cluster.pod_seconds,
    )


def mean_score(scores: Sequence[Score]) -> Score:
    return Score(*map(fmean, zip(*scores, strict=True)))
