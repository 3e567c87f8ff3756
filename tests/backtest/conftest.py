import json

import pytest

from tests.support.command import queuescaler


@pytest.fixture
def backtest(tmp_path, server):
    """Runs the command. Keywords are fields of the manifest's spec."""

    def run(*arguments, redis=(), env=None, **spec):
        redis = {"url": server.url, "streams": [{"name": "jobs"}], "group": "workers"} | dict(redis)
        defaults = {"scaleTargetRef": {"name": "worker"}, "drainTime": "30s", "maxReplicas": 50}
        defaults["workers"] = {"jobDuration": "1s", "startupTime": "5s"}
        spec = defaults | spec | {"redis": {key: value for key, value in redis.items() if value}}
        manifest = {"apiVersion": "queuescaler.io/v1alpha1", "kind": "QueueScaler", "metadata": {"name": "jobs"}}
        (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"spec": spec}))
        result = queuescaler("backtest", "-f", tmp_path / "manifest.json", *arguments, env=env)
        result.notes = " ".join(result.output.split())  # however the lines are wrapped
        if "--json" in arguments and not result.exit_code:
            result.json = json.loads(result.stdout)
        return result

    return run


@pytest.fixture
def arrive(server):
    """Adds a message at each of these seconds after midnight UTC, on a day in 2024."""

    def add(seconds, stream="jobs", client=server.client, body="private"):
        batch = client.pipeline(transaction=False)
        for each in seconds:
            batch.xadd(stream, {"body": body}, id=f"{1_704_067_200_000 + round(1000 * each)}-*")
        return batch.execute()

    return add
