"""Faults and neighbours, one at a time, on virtual time."""

import asyncio
import base64
import time

import pytest

from queuescaler.kube.client.resources import HPAS, LEASES, SCALEDOBJECTS
from queuescaler.kube.install import apiservice
from queuescaler.kube.install.leadership import LeaseTimes
from queuescaler.kube.reconcile.pods import DELETION_COST
from tests.support.operator_rig import HPA, SCALER, Rig
from tests.support.virtual_time import virtual, within


async def shrink(rig):
    rig.edit(minReplicas=1, scaleDown={"delay": "0s"})
    return await within(40, lambda: rig.replicas < 4)


@virtual
async def test_a_refused_scale_write_is_in_the_status_until_it_works():
    async with Rig().running() as rig:
        await rig.settle()
        rig.server.faults["patch", "deployments/scale"], rig.waiting = 403, 5000

        await within(3, lambda: rig.condition("Ready")[0] == "False")
        assert rig.condition("Scaling")[:2] == ("False", "ScaleRefused")
        assert "refused with 403" in rig.condition("Scaling")[2]
        writes = rig.server.calls["patch", "queuescalers/status"]
        await asyncio.sleep(20)
        assert rig.server.calls["patch", "queuescalers/status"] <= writes + 1, "it does not flap"

        rig.server.faults.clear()
        assert await within(3, lambda: (rig.replicas, rig.condition("Ready")[0]) == (9, "True"))


@virtual
async def test_a_namespace_that_is_gone_harms_no_other_and_is_served_when_it_is_back():
    rig = Rig()
    rig.server.faults = {("list", kind, "gone"): 403 for kind in ("queuescalers", "deployments")}
    async with rig.running(watched_namespaces=["gone", "shop"]):
        await rig.settle()
        rig.pause(6)

        assert await within(3, lambda: rig.replicas == 6)
        assert "queuescaler_watches_failing 2.0" in rig.series()
        rig.server.faults.clear()
        assert await within(20, lambda: "queuescaler_watches_failing 0.0" in rig.series())


@virtual
async def test_watches_that_never_last_fail_the_liveness_probe():
    async with Rig().running() as rig:
        await rig.settle()
        rig.server.faults["watch", "deployments"] = 403

        assert "watches" in await within(330, rig.operator.liveness)
        rig.server.faults.clear()
        assert await within(90, lambda: not rig.operator.liveness())


@virtual
async def test_a_failed_first_read_of_a_polled_target_leaves_its_hpa():
    rig = Rig("Rollout")
    async with rig.running():
        await rig.settle()
    rig.server.faults["get", "rollouts/scale"] = 500

    async with rig.running():
        assert await within(30, lambda: rig.condition("Scaling")[1] == "ApiFailing")
        await asyncio.sleep(60)

    assert HPA in rig.server.objects


@virtual
async def test_an_hpa_that_a_webhook_changes_is_written_once_and_one_that_is_edited_is_repaired():
    def mutate(path, found):
        if path == HPA:
            found["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = 60
        return found

    rig = Rig()
    rig.server.mutate = mutate
    async with rig.running():
        await rig.settle()
        assert rig.server.calls["put", "horizontalpodautoscalers"] == 0

        rig.server.patch(HPA, {"spec": {"maxReplicas": 2}})
        assert await within(3, lambda: rig.server.objects[HPA]["spec"]["maxReplicas"] == 9)


@virtual
async def test_a_fault_of_our_own_is_named_and_leaves_no_stale_figure():
    async with Rig().running() as rig:
        await rig.settle()
        rig.sampler_error = ZeroDivisionError()

        assert await within(3, lambda: rig.condition("Ready")[:2] == ("False", "OperatorError"))
        assert (rig.condition("KeepingUp")[0], rig.status["desiredReplicas"]) == ("Unknown", 4)
        assert rig.events("OperatorError")
        assert "queuescaler_waiting_messages{" not in rig.series()
        assert "queuescaler_turn_errors_total 0.0" not in rig.series()

        rig.sampler_error = None
        assert await within(3, lambda: rig.condition("Ready")[0] == "True")


@pytest.mark.parametrize(("times", "keeps_leading"), [(LeaseTimes(), False), (LeaseTimes(60, 40), True)])
@virtual
async def test_longer_lease_times_ride_out_a_slow_api_server(times, keeps_leading):
    async with Rig().running(lease_times=times) as rig:
        await rig.settle()
        rig.server.faults["patch", "leases"] = "timeout"

        assert bool(await within(25, lambda: not rig.operator.leadership.leading)) != keeps_leading
        assert rig.server.items(LEASES)[0]["spec"]["leaseDurationSeconds"] == times.duration


@virtual
async def test_an_apiservice_that_cant_be_reached_is_withdrawn_and_tried_again_after_an_hour():
    unreachable = {"type": "Available", "status": "False", "reason": "FailedDiscoveryCheck"}
    async with Rig().running() as rig:
        await rig.settle()
        rig.in_a_job = False
        rig.server.patch(apiservice.PATH, {"status": {"conditions": [unreachable]}})

        assert await shrink(rig), "directly, and before it is withdrawn"
        assert await within(60, lambda: apiservice.PATH not in rig.server.objects and HPA not in rig.server.objects)
        assert "can't reach our pods" in rig.condition("Scaling")[2]
        assert not await within(3500, lambda: apiservice.PATH in rig.server.objects)
        assert await within(200, lambda: rig.condition("Scaling")[:2] == ("True", "Scaling"))


@virtual
async def test_an_apiservice_with_no_ready_pod_behind_it_stays():
    async with Rig().running() as rig:
        await rig.settle()
        no_pods = {"type": "Available", "status": "False", "reason": "MissingEndpoints"}
        rig.server.patch(apiservice.PATH, {"status": {"conditions": [no_pods]}})

        assert not await within(300, lambda: apiservice.PATH not in rig.server.objects)


@pytest.mark.parametrize(("overwrites", "gives_way"), [(1, False), (2, True)])
@virtual
async def test_we_give_way_to_someone_who_keeps_writing_their_ca_into_our_apiservice(overwrites, gives_way):
    theirs = base64.b64encode(b"theirs").decode()
    managed = [{"manager": "keda", "fieldsV1": {"f:spec": {"f:caBundle": {}}}}]
    async with Rig().running() as rig:
        await rig.settle()

        for _ in range(overwrites):
            rig.server.patch(apiservice.PATH, {"metadata": {"managedFields": managed}, "spec": {"caBundle": theirs}})
            await asyncio.sleep(14)

        assert (apiservice.PATH not in rig.server.objects) == gives_way
        assert ("'keda' keeps writing its own CA" in rig.condition("Scaling")[2]) == gives_way


@virtual
async def test_a_scaledobject_with_no_hpa_is_a_conflict():
    rig, path = Rig(), SCALEDOBJECTS.path("shop", "theirs")
    rig.server.put(path, {"spec": {"scaleTargetRef": {"name": "worker"}}})
    rig.waiting = 5000
    async with rig.running():
        await asyncio.sleep(60)
        assert (rig.replicas, *rig.condition("Scaling")[:2]) == (4, "False", "Conflict")
        assert "ScaledObject theirs" in rig.condition("Scaling")[2]

        rig.server.delete(path)
        assert await within(35, lambda: rig.replicas == 9)


@virtual
async def test_a_deletion_cost_that_the_user_set_stays_and_the_job_is_waited_for():
    rig = Rig("Rollout")  # whose pods are not evicted
    rig.quiet = True
    for number in (0, 1):
        rig.server.patch(rig.pod(number), {"metadata": {"annotations": {DELETION_COST: "1000"}}})
    async with rig.running():
        await rig.settle()

        assert not await shrink(rig)
        assert rig.status["reason"] == "WaitingForIdle"
        assert rig.server.calls["patch", "pods"] == 0


@virtual
async def test_with_an_hpa_that_is_refused_the_count_falls_at_once():
    rig = Rig()
    rig.in_a_job, rig.server.faults["post", "horizontalpodautoscalers"] = False, 403
    async with rig.running():
        assert await within(20, lambda: rig.events("HpaFailing"))
        assert rig.condition("Scaling")[:2] == ("True", "Direct")

        assert await shrink(rig)


@virtual
async def test_an_hpa_that_the_watch_has_yet_to_report_is_rewritten_and_is_no_failure():
    async with Rig().running() as rig:
        await rig.settle()
        rig.operator.context.cache[HPAS].keep_only(set(), None, time.monotonic())

        rig.pause(12)

        assert await within(1.5, lambda: rig.server.objects[HPA]["spec"]["maxReplicas"] == 12)
        assert not rig.events("HpaFailing")


@virtual
async def test_an_interval_with_no_change_makes_no_call_for_a_queuescaler():
    async with Rig().running() as rig:
        await rig.settle()
        rig.server.calls.clear()

        await asyncio.sleep(60)

        own = {"leases", "apiservices", "secrets", "configmaps", "scaledobjects"}
        assert {call: count for call, count in rig.server.calls.items() if call[1] not in own}.keys() <= {
            ("patch", "queuescalers/status")
        }
        assert rig.server.calls["patch", "queuescalers/status"] <= 2


@virtual
async def test_scaledobjects_that_we_may_not_list_are_not_taken_for_none():
    rig = Rig()
    rig.server.faults["list", "scaledobjects"] = 403
    async with rig.running():
        assert await within(30, lambda: "A ScaledObject would not be seen" in rig.condition("Scaling")[2])


@virtual
async def test_a_replica_that_no_longer_leads_leaves_the_next_leaders_apiservice():
    unreachable = {"type": "Available", "status": "False", "reason": "FailedDiscoveryCheck"}
    async with Rig().running() as rig:
        await rig.settle()
        working = rig.server.objects[apiservice.PATH]
        rig.server.patch(apiservice.PATH, {"status": {"conditions": [unreachable]}})
        assert await within(120, lambda: apiservice.PATH not in rig.server.objects)
        rig.server.faults = {("patch", "leases"): 500, ("apply", "leases"): 500}
        assert await within(20, lambda: not rig.operator.leadership.leading)

        rig.server.put(apiservice.PATH, working)

        assert not await within(60, lambda: apiservice.PATH not in rig.server.objects)


@virtual
async def test_a_queuescaler_that_a_status_write_finds_gone_leaves_no_series():
    async with Rig().running() as rig:
        await rig.settle()

        del rig.server.objects[SCALER]  # with no event
        rig.waiting = 5000
        await asyncio.sleep(10)

        assert 'namespace="shop"' not in rig.series()
