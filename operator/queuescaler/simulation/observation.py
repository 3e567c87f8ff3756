"""What the operator would see of the world: no more than Redis and the API server tell."""

from queuescaler.queues.streams.deliveries import Deliveries, Pending
from queuescaler.queues.streams.entries import EntryId
from queuescaler.scaling.sample import Fleet, Pod, Reading
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.cluster import Cluster
from queuescaler.simulation.stream import Stream

EPOCH = 1_700_000_000  # the Unix time at which a simulation begins, since ids are times


def reading_of(stream: Stream, deliveries: Deliveries, now: float, *, overrun: bool) -> Reading:
    """`deliveries` is the sampler's own tracker, so a lease or a buffer is as hard to see as in Redis."""
    pending = [
        Pending(
            EntryId(round(1000 * (EPOCH + entry.arrived_at)), entry.sequence),
            entry.consumer,
            now - entry.last_renewal(now),
        )
        for entry in stream.pending.values()
    ]
    held, buffered, buffered_age = deliveries.update(EPOCH + now, pending)
    return Reading(
        waiting=stream.lag,
        in_flight=len(pending),
        oldest_age=now - stream.waiting[0].arrived_at if stream.waiting else None,
        arrived=stream.added,
        # Redis does not count acknowledgements. So a NOACK read, or a trim that left no proof, passes for one.
        completed=stream.added - stream.lag - len(pending) - stream.trimmed_with_proof,
        lost=stream.trimmed_with_proof,
        held=held,
        buffered=buffered,
        buffered_age=buffered_age,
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
