"""Small worlds for the tests of the simulator, with no autoscaler in them."""

from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.world import World


def world_with(replicas=1, messages=0, *, seed=1, **behaviour):
    """Starts take exactly as long as they are told to, and the messages wait at time 0."""
    behaviour = Behaviour(**{"startup_jitter": 0} | behaviour)
    world = World(behaviour, replicas=replicas, drain_time=60, seed=seed, keep_waits=True)
    for _ in range(messages):
        world.send()
    return world
