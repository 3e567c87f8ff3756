"""A whole workload, and playing it against an autoscaler."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Protocol

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.score import Score, score_of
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
