import pytest
from pydantic import ValidationError

from queuescaler import crd
from queuescaler.spec import parse_spec
from tests.support.bad_specs import BAD_SPECS, REDIS

GOOD = {"scaleTargetRef": {"name": "worker"}, "redis": REDIS, "drainTime": "1m30s", "maxReplicas": 50}


def test_defaults():
    spec = parse_spec(GOOD | {"minReplicas": None})

    assert (spec.drain_time, spec.interval, spec.min_replicas, spec.fallback_replicas) == (90, 2, 1, 1)
    assert (spec.scale_target_ref.kind, spec.mode) == ("Deployment", "Auto")


@pytest.mark.parametrize(("change", "field"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_a_bad_spec_is_refused_by_the_name_of_its_field(change, field):
    with pytest.raises(ValidationError, match=field) as refusal:
        parse_spec(GOOD | change)

    assert "hunter2" not in str(refusal.value)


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
