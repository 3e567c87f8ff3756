"""The real kopf, through faults that used to end it for good."""

import asyncio
import contextlib

import kubernetes.config.kube_config
import pytest

from queuescaler.kube.client import watches
from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.connection import connect
from queuescaler.kube.client.resources import DEPLOYMENTS
from queuescaler.runtime.reporting import Key
from tests.support.api_over_http import ApiOverHttp
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def deployment(number, replicas=1):
    metadata = {"namespace": "shop", "name": f"w{number}", "uid": str(number), "resourceVersion": str(replicas)}
    return {"metadata": metadata, "spec": {"replicas": replicas}}


@pytest.fixture
async def watched(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setattr(kubernetes.config.kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "kubeconfig"))
    monkeypatch.setattr(watches, "RETRY_AFTER", 0.2)
    cache = new_cache()
    async with ApiOverHttp(deployment, 1).serving(tmp_path / "kubeconfig") as server, connect() as api:
        running = asyncio.create_task(watches.Watches(api, cache, ()).run())
        await eventually(lambda: server.watchers, "the first watch")
        yield server, cache[DEPLOYMENTS]
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


async def check_that_a_new_watch_delivers(server, store, old):
    await eventually(lambda: server.watchers and old not in server.watchers, "a new watch")
    server.tell("MODIFIED", deployment(0, replicas=7))
    await eventually(lambda: store.get(Key("shop", "w0"))["spec"]["replicas"] == 7, "the change to be seen")


async def test_they_restart_after_an_error_event(watched):
    server, store = watched
    (old,) = server.watchers

    server.tell("ERROR", {"kind": "Status", "code": 500, "message": "etcd is gone"})

    await check_that_a_new_watch_delivers(server, store, old)


@pytest.mark.parametrize("status", [403, 429, 503])
async def test_they_restart_after_a_spell_of_refusals(watched, caplog, status):
    server, store = watched
    (old,) = server.watchers

    server.refusal = status
    server.hang_up()
    await eventually(lambda: "GET /apis/apps/v1/deployments:" in caplog.text, "a list to fail too")
    server.refusal = None

    await check_that_a_new_watch_delivers(server, store, old)
