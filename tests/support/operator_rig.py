"""The whole operator but for its servers, on virtual time, with a stand-in API server and a scripted queue."""

import asyncio
import base64
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

from prometheus_client import generate_latest

from queuescaler.cli.assembly import health_of
from queuescaler.cli.output.explanation import explanation
from queuescaler.kube.client import resources as kinds
from queuescaler.kube.install import registration
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.operator import Operator, Options
from queuescaler.kube.plugin.evidence import gather
from queuescaler.kube.reconcile.pods import LEAVING
from queuescaler.resource.spec import PAUSE_ANNOTATION, parse_spec
from queuescaler.runtime.reporting import Key
from queuescaler.scaling.sample import Held, Reading
from queuescaler.serving.monitoring import OperatorSeries
from queuescaler.serving.prometheus import Reports
from tests.support.api_stand_in import ApiStandIn
from tests.support.virtual_time import within

KEY = Key("shop", "emails")
INSTALLATION = Installation("ops", "queuescaler")
SCALER = kinds.QUEUESCALERS.path(*KEY)
HPA = kinds.HPAS.path("shop", "queuescaler-emails")
POLICY = kinds.POLICY_BINDINGS.path(name=INSTALLATION.leaving_policy)
ROLLOUTS = kinds.Resource("argoproj.io/v1alpha1", "rollouts")
OWNER = {"kind": "ReplicaSet", "name": "worker-b2b4c", "uid": "1", "controller": True}


class Rig:
    """Four ready pods, of which the first is in a long job."""

    def __init__(self, kind="Deployment"):
        self.server, self.waiting, self.in_a_job, self.sampler_error = ApiStandIn(), 0, True, None
        self.done, self.quiet = 0, False
        resource = kinds.DEPLOYMENTS if kind == "Deployment" else ROLLOUTS
        self.target = resource.path("shop", "worker")
        put = self.server.put
        put(registration.AUTHENTICATION, {"data": {"requestheader-client-ca-file": "ca"}})
        put(kinds.SECRETS.path("ops", INSTALLATION.tls_secret), {})
        put(kinds.SECRETS.path("shop", "redis"), {"data": {"password": base64.b64encode(b"x").decode()}})
        put(kinds.CLUSTERROLES.path(name=INSTALLATION.cluster_role), {"apiVersion": "v1", "kind": "ClusterRole"})
        put(POLICY, {})
        put("/apis/argoproj.io/v1alpha1", {"resources": [{"kind": "Rollout", "name": "rollouts"}]})
        status = {"replicas": 4, "readyReplicas": 4, "selector": "app=worker"}
        template = {"spec": {"terminationGracePeriodSeconds": 30}}
        put(self.target, {"spec": {"replicas": 4, "template": template}, "status": status})
        for number in range(4):
            metadata = {"ownerReferences": [OWNER], "labels": {"pod-template-hash": "b2b4c"}}
            running = {"state": {"running": {"startedAt": "2020-01-01T00:00:00Z"}}, "restartCount": 0}
            status = {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [running]}
            spec = {"terminationGracePeriodSeconds": 30, "nodeName": "a"}
            put(self.pod(number), {"metadata": metadata, "spec": spec, "status": status})
        redis = {"url": "redis://redis", "streams": [{"name": "jobs"}], "group": "workers"}
        spec = {
            "scaleTargetRef": {"apiVersion": resource.api_version, "kind": kind, "name": "worker"},
            "redis": redis | {"passwordFrom": {"name": "redis", "key": "password"}},
            "drainTime": "1m",
            "serviceRate": 1,
            "minReplicas": 4,
            "maxReplicas": 9,
        }
        assert parse_spec(spec)
        put(SCALER, {"spec": spec})

    @staticmethod
    def pod(number):
        return kinds.PODS.path("shop", f"worker-{number}")

    @asynccontextmanager
    async def running(self, **options):
        rig = self

        class ScriptedSampler:
            def __init__(self, connections, locate, reader):
                self._locate, self._located = locate, False

            async def read(self):
                self._located = self._located or await self._locate()
                if rig.sampler_error:
                    raise rig.sampler_error
                held = (Held("worker-0", 100, 1),) * rig.in_a_job
                done = rig.done = rig.done if rig.quiet else int(time.monotonic() / 2)  # half of what a pod can do
                return Reading(rig.waiting, len(held), 1 if rig.waiting else None, done + rig.waiting, done, held=held)

            async def aclose(self):
                pass

        self._api = self.server.api()
        self.operator = Operator(
            self._api, Options(INSTALLATION, **options), lambda *_: None, lambda _: None, self.server.watch
        )
        with patch("queuescaler.kube.reconcile.controller.Sampler", ScriptedSampler):
            task = asyncio.create_task(self.operator.run())
            try:
                yield self
                assert not task.done(), task.exception()
            finally:
                task.cancel()
                await asyncio.wait([task])

    async def settle(self):
        assert await within(30, lambda: self.condition("Scaling")[:2] == ("True", "Scaling")), self.status
        await asyncio.sleep(40)  # past the time in which nothing shrinks

    def edit(self, **spec):
        generation = self.server.objects[SCALER]["metadata"]["generation"] + 1
        self.server.patch(SCALER, {"metadata": {"generation": generation}, "spec": spec})

    def pause(self, at):
        self.server.patch(SCALER, {"metadata": {"annotations": {PAUSE_ANNOTATION: str(at)}}})

    @property
    def evicted(self):
        """The seconds that each pod was given, by its number."""
        pods = {number: self.server.objects.get(self.pod(number), {}).get("metadata", {}) for number in range(4)}
        return {number: pod["deletionGracePeriodSeconds"] for number, pod in pods.items() if "deletionTimestamp" in pod}

    @property
    def marked(self):
        """The numbers of the pods that their controller may not delete."""
        pods = {number: self.server.objects[self.pod(number)]["metadata"] for number in range(4)}
        return {number for number, pod in pods.items() if LEAVING in pod.get("annotations", ())} - set(self.evicted)

    @property
    def replicas(self):
        return self.server.objects[self.target]["spec"]["replicas"]

    @property
    def status(self):
        return self.server.objects[SCALER]["status"]

    def condition(self, kind):
        found = next((each for each in self.status.get("conditions", ()) if each["type"] == kind), None)
        return (found["status"], found["reason"], found["message"]) if found else (None, None, "")

    def events(self, reason):
        return [event["message"] for event in self.server.items(kinds.EVENTS, "shop") if event["reason"] == reason]

    def series(self):
        collectors = Reports(self.operator.context.latest), OperatorSeries(lambda: health_of(self.operator, self._api))
        return "".join(generate_latest(collector).decode() for collector in collectors)

    async def explain(self):
        """With the user's own rights, which no fault touches."""
        faults, calls, self.server.faults = self.server.faults, self.server.calls.copy(), {}
        kubectl = SimpleNamespace(get=lambda path, **_: self.server.api().get(path))
        try:
            return " ".join(explanation(await gather(kubectl, KEY), datetime.now(UTC)).split())
        finally:
            self.server.faults, self.server.calls = faults, calls
