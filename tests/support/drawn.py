"""Workloads drawn at random from a seed, so that a property is tried on habits that nobody chose to suit it."""

import math
from random import Random

from tests.support.timeline import MINUTES, Timeline


def play_drawn(seed, minutes=12, **settings):
    """Returns the world, and for each decision the seconds that the oldest message had waited in the stream."""
    dice = Random(f"drawn {seed}")

    def between(low, high):
        return math.exp(dice.uniform(math.log(low), math.log(high)))

    job, slots = between(0.3, 30), dice.choice((1, 1, 1, 4))
    peak = min(10, between(2, 12) * slots / job)
    settings = {"drain_time": dice.choice((15, 30, 60, 120)), "min_replicas": dice.choice((0, 1))} | settings
    world = Timeline(seed, max_replicas=dice.choice((15, 60)), **settings)
    world.set(job=job, slots=slots, spread=dice.choice((0.1, 0.9)), startup=between(2, 60), startup_jitter=0.2)
    habits = [
        {"warm_up": 40},
        {"read_delay": 10},
        {"downstream_slots": math.ceil(2 * peak * job)},
        {"node_startup": 60},
    ]
    changes = [{"job": 3 * job}, {"startup": 120}, {}, {}]
    world.set(**dice.choice([*habits, {}, {}]))

    ages = []
    for stretch in range(minutes // 2):
        if stretch == minutes // 4:
            world.set(**dice.choice(changes))
        if dice.random() < 0.3:
            world.burst(round(peak * world.settings.drain_time))
        rate = peak * dice.choice((0, 0.2, 1))
        for _ in range(MINUTES):
            world.run(2, rate)
            ages.append(world.now - world.waiting[0].arrived_at if world.waiting else 0)
    return world, ages
