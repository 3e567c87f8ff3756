"""KEDA's objects in the namespace "shop", and the command's answer to them."""

import base64
import json
from pathlib import Path

import yaml

from tests.support.command import queuescaler

SAMPLE = Path(__file__).with_name("scaledobjects.yaml")
ADDRESS = "redis.data:6379"


def named(kind, name, namespace="shop", **fields):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def trigger(kind="redis-streams", auth=None, **metadata):
    found = {"type": kind, "metadata": {"stream": "jobs", "consumerGroup": "workers"} | metadata}
    return found | ({"authenticationRef": {"name": "auth", "kind": auth}} if auth else {})


def authenticated(kind="redis-streams", **metadata):
    return trigger(kind, "TriggerAuthentication", **metadata)


def scaled_object(*triggers, name="jobs", annotations=None, **spec):
    spec = {"scaleTargetRef": {"name": "worker"}, "triggers": triggers or [trigger(address=ADDRESS)]} | spec
    found = named("ScaledObject", name, spec=spec)
    found["metadata"]["annotations"] = annotations
    return found


def authentication(*parameters, kind="TriggerAuthentication", **spec):
    """Each parameter is the key of that name in the Secret "redis"."""
    references = [{"parameter": each, "name": "redis", "key": each} for each in parameters]
    return named(kind, "auth", None if "Cluster" in kind else "shop", spec={"secretTargetRef": references} | spec)


def secret(name="redis", **data):
    return named("Secret", name, data={key: base64.b64encode(text.encode()).decode() for key, text in data.items()})


def deployment(env_from=(), **variables):
    env = [{"name": name, "value" if isinstance(v, str) else "valueFrom": v} for name, v in variables.items()]
    return named(
        "Deployment", "worker", spec={"template": {"spec": {"containers": [{"env": env, "envFrom": env_from}]}}}
    )


def key(name, secret="redis"):
    return {"name": secret, "key": name}


def new_key(name):
    return key(name, "jobs-queuescaler")


def run(*objects, options=()):
    listed = json.dumps({"kind": "List", "items": objects}, ensure_ascii=False)
    return queuescaler("from-keda", "-f", "-", "--drain-time", "1m", *options, stdin=listed)


def convert(*objects, options=()):
    """The only QueueScaler, and the notes."""
    result = run(*objects, options=options)
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(result.stdout), result.stderr


def connection(*objects, options=()):
    redis = convert(*objects, options=options)[0]["spec"]["redis"]
    return {field: value for field, value in redis.items() if field not in ("streams", "group")}


def refusal(*objects):
    result = run(*objects)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr
