"""What the operator would see of the world: no more than Redis and the API server tell."""

from collections import Counter
from collections.abc import Sequence

from queuescaler.scaling.sample import Fleet, Held, Pod, Reading
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.cluster import Cluster
from queuescaler.simulation.stream import PendingEntry, Stream


def reading_of(stream: Stream, pending: Sequence[PendingEntry], now: float, *, overrun: bool) -> Reading:
    held = Counter((entry.consumer, round(now - entry.renewed_at, 3)) for entry in pending)
    return Reading(
        waiting=len(stream.waiting),
        in_flight=len(pending),
        oldest_age=now - stream.waiting[0].arrived_at if stream.waiting else None,
        arrived=stream.added,
        # Redis does not count acknowledgements. So a NOACK read, or a trim that left no proof, passes for one.
        completed=stream.added - len(stream.waiting) - len(pending) - stream.trimmed_with_proof,
        lost=stream.trimmed_with_proof,
        held=tuple(Held(consumer, idle, entries) for (consumer, idle), entries in held.items()),
        overrun=overrun,
    )


def fleet_of(cluster: Cluster, behaviour: Behaviour, now: float) -> Fleet:
    everyone = cluster.pods + cluster.terminating
    pods = tuple(
        Pod(pod.name, pod.ready_at <= now and not pod.terminating, pod.terminating, behaviour.grace) for pod in everyone
    )
    return Fleet(
        replicas=len(cluster.pods),
        ready=sum(pod.ready for pod in pods),
        oldest_pod_age=now - min((pod.created_at for pod in everyone), default=now),
        pods=pods,
        removal=behaviour.removal,
    )
