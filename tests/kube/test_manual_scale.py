import itertools

import pytest

from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.resources import DEPLOYMENTS
from queuescaler.kube.reconcile.ownership import ManualScaleDetector
from queuescaler.kube.reconcile.target import Target
from queuescaler.resource.spec import ScaleTargetRef

DESIRED = 2


@pytest.mark.parametrize(
    ("writes_before_each_sample", "reported"),
    [
        pytest.param([[0], [2], []], [0, None, None], id="and we undo it"),
        pytest.param([[5], [], [2]], [5, None, None], id="and the HPA undoes it later"),
        pytest.param([[1, 2], [2], []], [1, None, None], id="and the HPA undoes it before the next sample"),
        pytest.param([[1, 2, 2], [1, 2]], [1, 1], id="again and again"),
    ],
)
async def test_each_count_set_by_hand_is_reported_once(writes_before_each_sample, reported):
    cache, meddling, clock = new_cache(), ManualScaleDetector(), itertools.count()
    target = Target(None, cache, "shop", ScaleTargetRef(name="worker"))

    async def sample_after(writes):
        for replicas in writes:
            metadata = {"namespace": "shop", "name": "worker", "uid": "1", "resourceVersion": str(next(clock))}
            cache[DEPLOYMENTS].put({"metadata": metadata, "spec": {"replicas": replicas}, "status": {"replicas": 2}})
        return meddling.count_set_by_hand(await target.read(), DESIRED, now=next(clock))

    assert await sample_after([7, DESIRED]) is None, "what happened before the first look is nobody's fault"
    assert [await sample_after(writes) for writes in writes_before_each_sample] == reported
