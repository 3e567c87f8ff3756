import pytest

from queuescaler.kube.reconcile.plan import hpa_would_miss
from queuescaler.kube.reconcile.target import Scale


@pytest.mark.parametrize(
    ("replicas", "existing", "desired", "we_write"),
    [
        pytest.param(4, 4, 5, True, id="any rise"),
        pytest.param(0, 0, 1, True, id="from zero"),
        pytest.param(3, 3, 0, True, id="to zero"),
        pytest.param(20, 20, 18, True, id="an excess within 10%"),
        pytest.param(20, 21, 18, False, id="the same, during a rollout"),
        pytest.param(20, 20, 17, False, id="a larger excess"),
        pytest.param(9, 9, 8, False, id="one pod of a small fleet"),
    ],
)
def test_we_write_only_what_the_hpa_would_miss(replicas, existing, desired, we_write):
    assert hpa_would_miss(Scale("uid", "1", replicas, existing, existing), desired) == we_write
