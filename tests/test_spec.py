import pytest

from queuescaler.resource import crd
from queuescaler.resource.spec import parse_spec
from tests.support.bad_specs import REDIS

GOOD = {"scaleTargetRef": {"name": "worker"}, "redis": REDIS, "drainTime": "1m30s", "maxReplicas": 50}


def test_defaults():
    spec = parse_spec(GOOD | {"minReplicas": None})

    assert (spec.drain_time, spec.interval, spec.min_replicas, spec.fallback_replicas) == (90, 2, 1, 1)
    assert (spec.scale_target_ref.kind, spec.mode) == ("Deployment", "Auto")


def test_a_stream_listed_twice_is_counted_once():
    streams = [{"name": "a"}, {"name": "a", "group": "workers"}, {"name": "a", "group": "others"}]

    assert parse_spec(GOOD | {"redis": REDIS | {"streams": streams}}).redis.groups() == [
        ("a", "workers"),
        ("a", "others"),
    ]


def test_kubectl_explain_has_something_to_say_on_every_field():
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    assert list(undescribed(crd.root_schema(), "")) == [".apiVersion", ".kind", ".metadata"]


@pytest.mark.parametrize("library", ["bullmq", "celery", "rq"])
def test_a_librarys_queue_may_have_a_drain_time_of_its_own(library):
    queues = [{"name": "high", "drainTime": "10s"}, {"name": "low"}]
    redis = {"url": "redis://redis", library: {"queues": queues}}

    spec = parse_spec({"scaleTargetRef": {"name": "a"}, "redis": redis, "drainTime": "10m", "maxReplicas": 9})

    assert spec.drain_times() == {("high", ""): 10, ("low", ""): 600}
