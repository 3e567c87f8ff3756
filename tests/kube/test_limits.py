"""What one operator takes on."""

from copy import deepcopy

from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.kube.reconcile import controller
from tests.support.operator_rig import SCALER, Rig
from tests.support.virtual_time import virtual, within


def streams(count):
    return [{"name": f"jobs-{number}"} for number in range(count)]


@virtual
async def test_past_the_limit_on_all_queues_the_newest_that_does_not_fit_waits_for_room(monkeypatch):
    monkeypatch.setattr(controller, "QUEUES", 10)
    rig = Rig()
    rig.edit(redis={"streams": streams(6)})
    for day, (name, count) in enumerate((("wide", 5), ("narrow", 4)), 2):
        spec = deepcopy(rig.server.objects[SCALER]["spec"])
        spec["scaleTargetRef"]["name"], spec["redis"]["streams"] = name, streams(count)
        metadata = {"creationTimestamp": f"2027-01-0{day}T00:00:00Z"}
        rig.server.put(QUEUESCALERS.path("shop", name), {"metadata": metadata, "spec": spec})

    def status(name):
        return rig.server.objects[QUEUESCALERS.path("shop", name)]["status"]

    async with rig.running():
        served = rig.operator.context.latest
        assert await within(30, lambda: len(served) == 2 and status("wide"))
        assert {key.name for key in served} == {"emails", "narrow"}
        assert status("wide")["reason"] == "TooManyQueueScalers"
        assert "5 queues would take the operator past 10" in status("wide")["message"]

        rig.edit(redis={"streams": streams(1)})

        assert await within(30, lambda: status("wide")["reason"] != "TooManyQueueScalers")
        assert len(served) == 3
