"""What users see of each queue, from a real `queuescaler run`."""

import pytest

from tests.support.local_run import running
from tests.support.streams import add, create
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_pressure_and_series_for_each_entry_and_not_for_each_tenant(server, tmp_path):
    for stream, messages in (("urgent", 50), *((f"orders:{number}", 1) for number in range(30))):
        create(server.client, stream)
        add(server.client, messages, stream)
    streams = [{"name": "urgent", "drainTime": "5s"}, {"pattern": "orders:*"}]
    redis = {"url": server.url, "streams": streams, "group": "workers"}

    with running(tmp_path, server, "sleep", "600", redis=redis, drainTime="1h", serviceRate=1, maxReplicas=1) as run:

        def state(query=""):
            answer = run.get(f"/pressure/default/jobs{query}")
            return answer.json()["state"] if answer.ok else answer.status_code

        wait_for(lambda: state() == "shed", "shedding", every=0.1)
        states = [state(f"?stream={name}") for name in ("urgent", "orders:*", "orders:7", "other")]
        series = run.get("/metrics").text

    assert states == ["shed", "ok", "ok", 404]
    assert 'stream="orders:*"} 30.0' in series
    assert "orders:7" not in series
