"""Each call that the operator makes, with each way to fail. Scaling must go on, or all must say why not."""

import asyncio

import pytest

from queuescaler.kube.client.resources import SECRETS
from queuescaler.kube.install import apiservice
from tests.support.api_stand_in import TIMEOUT
from tests.support.operator_rig import HPA, INSTALLATION, Rig
from tests.support.virtual_time import run_on_virtual_time, within

SECONDS = 30
FAULTS = (403, 404, 429, 500, TIMEOUT)
WATCHED = ("queuescalers", "horizontalpodautoscalers", "deployments", "statefulsets")
CALLS = {
    *((verb, resource) for verb in ("list", "watch") for resource in WATCHED),
    *((verb, "horizontalpodautoscalers") for verb in ("post", "put", "delete")),
    *((verb, resource) for verb in ("get", "patch") for resource in ("deployments/scale", "rollouts/scale", "secrets")),
    *((verb, "leases") for verb in ("get", "apply", "patch")),
    *((verb, "apiservices") for verb in ("get", "apply", "patch")),
    ("list", "pods"),
    ("patch", "pods"),
    ("post", "pods/eviction"),
    ("list", "scaledobjects"),
    ("patch", "queuescalers/status"),
    ("post", "events"),
    ("get", "discovery"),
    ("get", "configmaps"),
    ("get", "clusterroles"),
    ("get", "validatingadmissionpolicybindings"),
}
# With these failing from the start, the operator has never heard of the QueueScaler, so it can't write to it.
UNKNOWABLE = {("list", "queuescalers")}


async def scales_or_says_why(rig, expected):
    """Returns whether it scaled."""
    if await within(SECONDS, lambda: rig.replicas == expected):
        return True
    status, reason, message = rig.condition("Ready")
    series = rig.series()
    assert status == "False", f"{rig.replicas} replicas for {expected}, and yet: {rig.status}"
    assert rig.events(reason), f"no Event for {reason}"
    assert f'reason="{reason}",status="False",type="Ready"' in series or "queuescaler_leader 0.0" in series
    assert " ".join(message.split()) in await rig.explain()
    return False


async def exercise(rig, *, from_the_start, faults):
    """A burst, a pause, a scale-down that must spare a busy pod, and the HPA's whole life."""
    rig.server.faults = faults if from_the_start else {}
    async with rig.running():
        await (asyncio.sleep(15) if from_the_start else rig.settle())
        rig.server.faults = faults
        rig.server.patch(SECRETS.path("ops", INSTALLATION.tls_secret), {"data": None})  # so that the CA changes
        rig.waiting = 5000
        scaled = await scales_or_says_why(rig, 9)
        rig.edit(maxReplicas=12)
        scaled &= await scales_or_says_why(rig, 12)

        rig.waiting, rig.quiet = 0, True
        rig.edit(minReplicas=1, scaleDown={"delay": "0s"})
        await asyncio.sleep(2 * SECONDS)
        busy_pod = rig.server.objects.get(rig.pod(0))
        unmarked = busy_pod and not busy_pod["metadata"].get("annotations")
        evicted = 0 not in rig.evicted and len(rig.evicted) == 4 - rig.replicas
        assert not unmarked or evicted or rig.replicas >= 4, "a pod was removed with the busy one unmarked"
        rig.in_a_job = False
        await asyncio.sleep(SECONDS)  # no HPA runs here, and it is given 45 s
        scaled &= await scales_or_says_why(rig, 1)

        rig.server.faults = {}
        rig.pause(7)
        assert await within(3 * SECONDS, lambda: rig.replicas == 7 and rig.condition("Ready")[0] == "True"), "recovery"
        rig.server.faults = faults
        rig.edit(mode="Advise")
        await within(SECONDS, lambda: HPA not in rig.server.objects)
        assert HPA not in rig.server.objects or rig.condition("Ready")[0] == "False"
    return scaled


def rig_for(call):
    return Rig("Rollout" if call[1] in ("rollouts/scale", "discovery") or call == ("patch", "pods") else "Deployment")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("from_the_start", [True, False], ids=["from the start", "later"])
@pytest.mark.parametrize("call", sorted(CALLS - UNKNOWABLE), ids=" ".join)
@pytest.mark.slow
def test_scaling_goes_on_or_all_say_why_not(call, from_the_start, fault):
    run_on_virtual_time(exercise(rig_for(call), from_the_start=from_the_start, faults={call: fault}))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("resource", WATCHED[:3])
def test_with_neither_a_watch_nor_a_list_the_condition_says_what_would_be_missed(resource, fault):
    async def scenario():
        async with Rig().running() as rig:
            await rig.settle()
            rig.server.faults = {("watch", resource): 500, ("list", resource): fault}

            assert await within(
                SECONDS, lambda: rig.condition("Ready")[:2] == ("False", "ApiFailing") and rig.events("ApiFailing")
            )
            assert "queuescaler_watches_failing 0.0" not in rig.series()
            assert rig.operator.liveness() is None

    run_on_virtual_time(scenario())


@pytest.mark.parametrize("fault", FAULTS)
def test_queuescalers_that_were_never_listed_raise_an_alert(fault):
    async def scenario():
        rig = Rig()
        rig.server.faults = {("list", "queuescalers"): fault}
        async with rig.running():
            await asyncio.sleep(SECONDS)

            assert "queuescaler_leader 0.0" in rig.series()
            assert "Seems to be down" in await rig.explain()

    run_on_virtual_time(scenario())


def test_the_table_has_every_call_and_with_no_fault_all_is_scaled():
    calls = set()
    for kind in ("Deployment", "Rollout"):
        rig = Rig(kind)
        assert run_on_virtual_time(exercise(rig, from_the_start=False, faults={}))
        assert apiservice.PATH in rig.server.objects
        calls |= set(rig.server.calls)

    assert calls == CALLS
