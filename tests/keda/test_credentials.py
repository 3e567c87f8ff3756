"""No credential reaches the output or the notes, wherever it was put."""

import pytest

from tests.keda.inputs import (
    ADDRESS,
    authenticated,
    authentication,
    deployment,
    key,
    run,
    scaled_object,
    secret,
    trigger,
)
from tests.support.command import queuescaler

ADDRESSES = [
    "redis://app:hunter2@a.x:1",
    "redis://hunter2@a.x:1",
    "hunter2:hunter2@a.x:1",
    "redis://:a@hunter2/#?@a.x:1",
    "hunter2:12,hunter2@a.x:1",
    "redis://a.x:1?password=hunter2",
    "a.x:1,password=hunter2",
    "a.x:hunter2",
    "a.x:1/hunter2",
]


@pytest.mark.parametrize("kind", ["redis-streams", "redis-cluster-streams", "redis-sentinel-streams"])
@pytest.mark.parametrize("address", ADDRESSES)
def test_in_an_address(kind, address):
    result = run(
        scaled_object(trigger(kind, address=address, sentinelMaster="m"), name="a"),
        scaled_object(trigger(kind, hosts=address, ports="1", sentinelMaster="m"), name="b"),
        scaled_object(trigger(kind, addressFromEnv="A", sentinelMaster="m"), name="c"),
        scaled_object(authenticated(kind, sentinelMaster="m"), name="d"),
        deployment(A=address),
        authentication("address"),
        secret(address=address),
    )
    assert " of 4." in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    "objects",
    [
        [scaled_object(trigger(address=ADDRESS, username="hunter2", password="hunter2", token="hunter2"))],
        [scaled_object(trigger(address=ADDRESS, passwordFromEnv="hunter2")), deployment()],
        [
            scaled_object(trigger(address=ADDRESS, passwordFromEnv="hunter2")),
            deployment([{"secretRef": {"name": "s"}}]),
        ],
        [scaled_object(trigger(address=ADDRESS, enableTLS="hunter2"))],
        [scaled_object(annotations={"note": "hunter2"})],
        [scaled_object(maxReplicaCount="hunter2")],
        [scaled_object(authenticated(address=ADDRESS)), authentication("tls"), secret(tls="hunter2")],
        [
            scaled_object(authenticated("redis-sentinel-streams", sentinelMaster="m")),
            authentication("address"),
            secret(address="hunter2"),
        ],
        [
            scaled_object(trigger(addressFromEnv="A")),
            deployment(P={"secretKeyRef": key("p")}, A="$(P).x:1"),
            secret(p="hunter2"),
        ],
    ],
)
def test_elsewhere(objects):
    assert "hunter2" not in run(*objects).output


@pytest.mark.parametrize("value", ["!hunter2", "*hunter2", "!!int hunter2", "!!bool hunter2", "'hunter2"])
def test_in_a_file_that_is_not_valid(value):
    result = queuescaler("from-keda", "-f", "-", "--drain-time", "1m", stdin=f"password: {value}\n")

    assert result.exit_code == 2
    assert "hunter2" not in result.output
