"""A simulated workload with its spec and its status, as the operator keeps them and `report` reads them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from queuescaler.queues.celery.heartbeats import MARGIN
from queuescaler.resource.spec import parse_spec
from queuescaler.resource.status import Status
from queuescaler.runtime.hindsight import with_hindsight
from queuescaler.runtime.loop import Report, settings_for
from queuescaler.runtime.reporting import Latest, Verdict, learned_from, status_of
from queuescaler.runtime.review import advice_for
from queuescaler.scaling.sample import Begun, Held, Remark, Sample
from queuescaler.scaling.state import State
from tests.support.api_stand_in import merged
from tests.support.timeline import Timeline

START = datetime(2027, 1, 4, tzinfo=UTC)
SPEC = {
    "scaleTargetRef": {"name": "worker"},
    "redis": {"url": "redis://redis", "streams": [{"name": "jobs"}], "group": "workers"},
    "drainTime": "30s",
    "maxReplicas": 50,
}


class Reviewed(Timeline):
    def __init__(self, seed, replicas=1, **spec):
        super().__init__(seed, replicas)
        self.fields, self.generation, self.latest = SPEC, 0, Latest(None, Status())
        self.patch(spec)

    @property
    def clock(self):
        return START + timedelta(seconds=self.now)

    @property
    def status(self):
        """As the API server would give it back."""
        return Status.model_validate_json(self.latest.status.model_dump_json(by_alias=True))

    @property
    def advice(self):
        return advice_for(self.spec, self.status, self.clock)

    @property
    def found(self):
        metadata = {"namespace": "shop", "uid": "1", "generation": self.generation, "creationTimestamp": ""}
        spec = merged(self.fields, {"scaleTargetRef": {"kind": "Deployment", "apiVersion": "apps/v1"}})
        return {"metadata": metadata, "spec": spec, "status": self.status.model_dump(by_alias=True, exclude_none=True)}

    def patch(self, change, paused_at=None):
        self.fields, self.generation = merged(self.fields, change), self.generation + 1
        self.spec = parse_spec(self.fields)
        self.settings, self.ledger.drain_time = settings_for(self.spec, paused_at), self.spec.drain_time
        self.core.edit()

    def fail_over(self):
        self.latest = Latest(None, self.status)
        self.core.state = State.starting_from(learned_from(self.status, self.clock), self.now)

    def decide(self, queue):
        sample, advising = Sample(self.now, queue, self.fleet()), self.spec.mode == "Advise"
        decision = self.core.decide(self.settings, sample)
        if not advising:
            self.cluster.scale(decision.replicas, decision.jobs.holders)
        report = Report(self.spec, sample, decision)
        scaling = "Advising" if advising else "Scaling" if self.settings.paused_at is None else "Paused"
        status = status_of(report, Verdict(True, scaling, "So."), self.latest.status, self.clock, self.generation)
        self.latest = Latest(report, with_hindsight(status, report, self.latest, self.clock))
        self.decisions.append(decision)
        return decision

    def measure(self, play):
        """The share of messages that were truly late, and the mean number of pods, while `play` ran."""
        first, since, paid = len(self.waits), self.now, self.cluster.pod_seconds
        play(self)
        waits = [*self.waits[first:], *(self.now - entry.arrived_at for entry in self.waiting)]
        late = sum(wait > self.spec.drain_time for wait in waits) / len(waits)
        return late, (self.cluster.pod_seconds - paid) / (self.now - since)


class Celery(Reviewed):
    """Its reader counts the tasks that workers have taken and not begun as waiting, and follows each task's wait."""

    counted = 0

    def reading(self):
        reading, pods = super().reading(), self.pods + self.cluster.terminating
        begun, self.counted = tuple(Begun(1, wait, wait) for wait in self.waits[self.counted :]), len(self.waits)
        running = [entry for entry in self.stream.pending.values() if entry.begun]
        claimed = [entry for entry in self.stream.pending.values() if not entry.begun]
        holders = [pod for pod in pods if pod.buffer]
        busy = any(len(pod.jobs) == self.behaviour.slots for pod in holders)
        why = "TasksPrefetched" if busy else "TasksHeldBack" if holders else "TasksStranded"
        idle = sum(pod.ready_at <= self.now and not pod.jobs and not pod.buffer for pod in self.pods)
        return replace(
            reading,
            waiting=reading.waiting + len(claimed),
            in_flight=len(running),
            held=tuple(Held(each.consumer, self.now - each.delivered_at, 1) for each in running),
            oldest_age=max([self.oldest_age, *(self.now - each.arrived_at for each in claimed)]) or None,
            buffered=0,
            buffered_age=None,
            claimed=len(claimed),
            begun=begun,
            remarks=(Remark(why, ""),) * bool(claimed),
            deaf=idle if (reading.oldest_age or 0) > MARGIN else 0,
        )
