"""What a replica does while it can't reach the API server, and so can't lead."""

import asyncio
from types import SimpleNamespace

import pytest
from kubernetes.aio.config import incluster_config

from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.connection import connect
from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.install.leadership import Leadership, LeaseTimes
from queuescaler.kube.queries import Answers
from queuescaler.kube.reconcile import controller as controller_module
from queuescaler.kube.reconcile.controller import Controller
from queuescaler.kube.reconcile.plan import MetricsApi
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.runtime.loop import ActionError
from queuescaler.runtime.reporting import Key
from tests.support.certificates import issue
from tests.support.kubeconfig import kubeconfig_to_nowhere
from tests.support.redis_server import free_port
from tests.support.waiting import eventually

KEY = Key("shop", "emails")


@pytest.fixture
async def api(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", kubeconfig_to_nowhere(tmp_path))
    async with connect() as api:
        yield api


def shared_with_a_queuescaler(api, redis_port, on_report=lambda report: None):
    redis = {"url": f"redis://127.0.0.1:{redis_port}", "streams": [{"name": "jobs"}], "group": "workers"}
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "a"}, "redis": redis, "drainTime": "1m", "maxReplicas": 5}
    metadata = KEY._asdict() | {"uid": "1", "generation": 1, "resourceVersion": "1", "creationTimestamp": ""}
    cache = new_cache()
    cache[QUEUESCALERS].put({"metadata": metadata, "spec": spec | {"interval": "1s"}, "status": {"desiredReplicas": 4}})
    return OperatorContext(
        api,
        cache,
        metrics_api=lambda: MetricsApi(True),
        uninstalling=lambda: False,
        on_report=on_report,
        leaving_policy="",
    )


async def test_it_sends_no_write(api):
    guarded = api.guarded(Leadership(api, Installation("a", "b"), LeaseTimes()).require_leader)

    with pytest.raises(ActionError, match="no longer leads"):
        await guarded.merge(QUEUESCALERS.path(*KEY, "status"), {"status": {}})

    assert not api.requests


async def test_the_standby_tells_producers_the_status_that_it_has_watched(api):
    context = shared_with_a_queuescaler(api, 1)
    store, pressure = context.cache[QUEUESCALERS], {"state": "shed", "retryAfterSeconds": 9, "expectedWaitSeconds": 70}
    store.put(store.get(KEY) | {"status": {"desiredReplicas": 3, "pressure": pressure}})
    answers = Answers(context, SimpleNamespace(leading=False, someone_leads=True))

    status = await answers.status_of(KEY, from_memory=True)

    assert (status.desired_replicas, status.pressure.state) == (3, "shed")


@pytest.mark.parametrize("from_memory", [False, True])
async def test_it_answers_with_an_error_and_not_an_old_number(api, from_memory):
    answers = Answers(shared_with_a_queuescaler(api, 1), Leadership(api, Installation("a", "b"), LeaseTimes()))

    with pytest.raises(LookupError, match="has led"):
        await answers.status_of(KEY, from_memory=from_memory)


@pytest.mark.slow
async def test_a_loop_that_only_fails_is_alive_and_one_that_stops_turning_is_not(api, monkeypatch):
    reports, redis_port = [], free_port()
    controller = Controller(shared_with_a_queuescaler(api, redis_port, reports.append), most=1)
    running = asyncio.create_task(controller.run())
    await eventually(lambda: len(reports) >= 2, "two turns with neither Redis nor the API server")
    assert controller.stalled() == []

    monkeypatch.setattr(controller_module, "STALLED_AFTER", 3)
    monkeypatch.setattr("queuescaler.queues.redis.connections.TIMEOUT", 3600)
    held_open = []
    async with await asyncio.start_server(lambda *streams: held_open.append(streams[1]), "127.0.0.1", redis_port):
        assert await eventually(controller.stalled, "the stall to show") == [KEY]
        running.cancel()
        await asyncio.wait([running])
        for writer in held_open:
            writer.close()


async def test_in_a_pod_the_api_server_is_not_sought_through_a_proxy(tmp_path, monkeypatch):
    called = []

    def listener(name):
        return asyncio.start_server(lambda _, writer: (called.append(name), writer.close()), "127.0.0.1", 0)

    issue(tmp_path, "ca")
    (tmp_path / "token").write_text("none")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    async with await listener("API server") as server, await listener("proxy") as proxy:
        port, proxy_port = (each.sockets[0].getsockname()[1] for each in (server, proxy))
        environment = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(port)}
        environment |= {"HTTPS_PROXY": f"http://127.0.0.1:{proxy_port}", "NO_PROXY": "127.0.0.0/8"}
        for name in ("KUBECONFIG", "https_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

        async with connect() as api:
            with pytest.raises(ActionError, match="no answer"):
                await api.get("/version")

    assert set(called) == {"API server"}
