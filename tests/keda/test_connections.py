"""Each spelling of addresses, credentials and TLS."""

import pytest

from tests.keda.inputs import (
    ADDRESS,
    authenticated,
    authentication,
    connection,
    convert,
    deployment,
    key,
    named,
    new_key,
    refusal,
    scaled_object,
    secret,
    trigger,
)

URL = {"url": f"redis://{ADDRESS}"}
CLUSTER, SENTINEL = "redis-cluster-streams", "redis-sentinel-streams"
SENTINELS = {"masterName": "main", "urls": ["redis://a.x:1", "redis://b.x:2"]}
FROM_SECRET = [{"secretRef": {"name": "redis"}}]
BY_ENV = trigger(address=ADDRESS, passwordFromEnv="PW")

CASES = {
    "host and port": (trigger(host="redis.data", port=6379), [], URL),
    "IPv6": (trigger(host="fd00::1", port="1"), [], {"url": "redis://[fd00::1]:1"}),
    "address over host": (trigger(address=ADDRESS, host="other", port="1"), [], URL),
    "a URL": (trigger(address=f"rediss://{ADDRESS}/4"), [], URL | {"database": 4, "tls": {}}),
    "a bare host's certificate": (
        trigger(address="redis:1", enableTLS=True),
        [],
        {"url": "redis://redis:1", "tls": {"serverName": "redis"}},
    ),
    "a cluster has no database": (
        trigger(CLUSTER, hosts="redis.data, b.x", ports="6379, 2", databaseIndex="1"),
        [],
        URL | {"cluster": True},
    ),
    "sentinels": (
        authenticated(SENTINEL, addresses="a.x:1, b.x:2", sentinelMaster="main"),
        [authentication("sentinelPassword")],
        {"sentinel": SENTINELS | {"passwordFrom": key("sentinelPassword")}},
    ),
    "sentinels in both spellings": (
        trigger(SENTINEL, addresses="a.x:1", hosts="b.x", ports="2", sentinelMaster="main"),
        [],
        {"sentinel": SENTINELS},
    ),
    "sentinels in a Secret": (
        authenticated(SENTINEL),
        [authentication("addresses", "sentinelMaster"), secret(addresses="a.x:1,b.x:2\n", sentinelMaster="main")],
        {"sentinel": SENTINELS},
    ),
    "a list in a Secret": (
        authenticated(CLUSTER),
        [authentication("addresses"), secret(addresses=f"{ADDRESS},b.x:2")],
        URL | {"cluster": True},
    ),
    "an address in a Secret": (authenticated(), [authentication("address")], {"hostFrom": key("address")}),
    "a URL in a Secret": (
        authenticated(),
        [authentication("address"), secret(address="redis://:pw@a.x:1")],
        {"urlFrom": key("address")},
    ),
    "a Secret with placeholders": (
        authenticated(),
        [authentication("address"), named("Secret", "redis", data={"address": "<fill>x"})],
        {"hostFrom": key("address")},
    ),
    "an encrypted Secret": (
        authenticated(),
        [authentication("address"), secret(address="ENC[a,b]") | {"sops": {}}],
        {"hostFrom": key("address")},
    ),
    "both in a Secret": (
        authenticated(),
        [authentication("host", "port")],
        {"hostFrom": key("host"), "portFrom": key("port")},
    ),
    "the usual port": (authenticated(port="6379"), [authentication("host")], {"hostFrom": key("host")}),
    "another port": (
        authenticated(port="6380"),
        [authentication("host")],
        {"hostFrom": key("host"), "portFrom": new_key("port")},
    ),
    "TLS disabled": (
        authenticated(address=ADDRESS),
        [authentication("tls", "ca"), secret(tls="disable", ca="pem")],
        URL,
    ),
    "an encrypted key": (
        authenticated(address=ADDRESS, enableTLS="1"),
        [authentication("Cert", "key", "keyPassword")],
        URL | {"tls": {"certFrom": key("Cert"), "keyFrom": new_key("key")}},
    ),
    "an empty password": (authenticated(address=ADDRESS), [authentication("password"), secret(password="")], URL),
    "the default user": (trigger(address=ADDRESS, username="default"), [], URL),
    "a Secret in KEDA's namespace": (
        trigger(auth="ClusterTriggerAuthentication", address=ADDRESS),
        [authentication("password", kind="ClusterTriggerAuthentication")],
        URL | {"passwordFrom": new_key("password")},
    ),
    "variables in a variable": (trigger(addressFromEnv="A"), [deployment(H="redis.data", A="$(H):6379")], URL),
    "an alias of a Secret": (
        BY_ENV,
        [deployment(X={"secretKeyRef": key("x")}, PW="$(X)")],
        URL | {"passwordFrom": key("x")},
    ),
    "an unset variable": (BY_ENV, [deployment()], URL),
    "the only envFrom": (BY_ENV, [deployment(FROM_SECRET)], URL | {"passwordFrom": key("PW")}),
    "the envFrom that has it": (
        BY_ENV,
        [deployment([*FROM_SECRET, {"secretRef": {"name": "b"}}]), secret("b", OTHER="x")],
        URL | {"passwordFrom": key("PW")},
    ),
    "env over envFrom": (
        BY_ENV,
        [deployment(FROM_SECRET, PW={"secretKeyRef": key("x")})],
        URL | {"passwordFrom": key("x")},
    ),
    "env first for a password, but not for an address": (
        authenticated(addressFromEnv="A", passwordFromEnv="PW"),
        [authentication("address", "password"), deployment(A=ADDRESS, PW={"secretKeyRef": key("x")})],
        {"hostFrom": key("address"), "passwordFrom": key("x")},
    ),
    "an authentication's env and ConfigMap": (
        authenticated(),
        [
            authentication(
                env=[{"parameter": "host", "name": "H"}], configMapTargetRef=[{"parameter": "port", **key("p")}]
            ),
            deployment(H="redis.data"),
            named("ConfigMap", "redis", data={"p": "6379"}),
        ],
        URL,
    ),
}


@pytest.mark.parametrize(("source", "others", "expected"), CASES.values(), ids=CASES)
def test_spellings(source, others, expected):
    assert connection(scaled_object(source), *others) == expected


def test_a_bare_host_is_in_kedas_namespace_unless_the_workers_use_it_too():
    bare, options = scaled_object(trigger(address="redis:1")), ["--keda-namespace", "keda"]
    shared = scaled_object(trigger(addressFromEnv="A")), deployment(A="redis:1")

    assert "to do: Check the host redis." in convert(bare)[1]
    assert connection(bare, options=options) == {"url": "redis://redis.keda.svc:1"}
    assert connection(*shared, options=options) == {"url": "redis://redis:1"}


@pytest.mark.parametrize(
    ("triggers", "others", "reason"),
    [
        ([trigger(host="a.x")], [], "no address"),
        ([trigger(address="a.x:99999")], [], "does not give HOST:PORT"),
        ([trigger(CLUSTER, hosts="a,b", ports="1")], [], "different lengths"),
        ([trigger(SENTINEL, addresses=ADDRESS)], [], "no sentinelMaster"),
        ([trigger(address=ADDRESS, stream=8)], [], "put it in quotes"),
        ([trigger(address=ADDRESS, consumerGroup=None)], [], "--group"),
        ([trigger(address=ADDRESS), trigger(address="b.x:1")], [], "differ in url"),
        ([trigger(address=ADDRESS, password=each) for each in "ab"], [], "differ in their password"),
        ([authenticated(SENTINEL)], [authentication("addresses")], "the key addresses of Secret shop/redis"),
        (
            [authenticated()],
            [named("TriggerAuthentication", "auth", "other", spec={})],
            "shop/auth is not in the input",
        ),
        ([authenticated(address=ADDRESS, enableTLS="true")], [authentication("tls")], "both enableTLS"),
        ([BY_ENV], [], "Deployment worker, which is not in the input"),
        ([BY_ENV], [deployment([*FROM_SECRET, {"secretRef": {"name": "b"}}])], "Secret shop/b or Secret shop/redis"),
        ([BY_ENV], [deployment(A="x" * 999, B="$(A)" * 999, PW="$(B)x")], "expands to more"),
        ([{"type": "kafka"}], [], "no Redis Streams trigger"),
    ],
)
def test_refusals(triggers, others, reason):
    assert reason in refusal(scaled_object(*triggers), *others)


@pytest.mark.parametrize("setting", ["addressFromEnv", "hostFromEnv"])
def test_a_refusal_says_that_the_addresss_variable_is_not_set(setting):
    reason = refusal(scaled_object(trigger(port="6379", **{setting: "hunter2"})), deployment())
    assert f"sets no variable by the name in {setting}." in reason
    assert "hunter2" not in reason
