import pytest

from queuescaler.kube.reconcile.status_writer import WriteLimiter


def test_routine_writes_share_three_a_second_in_the_order_in_which_they_asked():
    pace = WriteLimiter()

    turns = [pace.reserve(now=100) for _ in range(1000)]

    assert turns == pytest.approx([100 + place / 3 for place in range(1000)])
    assert pace.reserve(now=1000) == 1000
