"""Living with other scalers, with edits, and with targets that come and go."""

import base64
import json
import re
import textwrap

import yaml

from e2e.harness import kube, release, replicas
from e2e.harness.app import GROUP, HPA, JOB, SCALER, STREAM, WORKER, scaler_manifest
from queuescaler.resource.spec import PAUSE_ANNOTATION
from tests.support.waiting import wait_for

PINNED = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}


def create_hpa(app, metric, least=1):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": WORKER}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 9, "metrics": [metric]}
    app.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "theirs"}, "spec": spec})


def pause(app, value):
    kube.patch("QueueScaler", app.namespace, SCALER, {"metadata": {"annotations": {PAUSE_ANNOTATION: value}}})


def test_advise_beside_another_hpa_and_then_taking_over_with_no_dip(app):
    """docs/from-keda.md, with a plain HPA in KEDA's place."""
    app.start_workers(4)
    create_hpa(app, PINNED, least=4)
    app.start_load(3.6 / JOB)

    with replicas.polling(app.replicas) as seen:
        app.apply_scaler(mode="Advise", serviceRate=1 / JOB)
        app.wait_for_condition("Scaling", "True", "Advising")
        assert not app.hpa()
        app.edit_scaler(mode="Auto")
        app.wait_for_condition("Scaling", "False", "Conflict")
        assert not app.hpa()
        kube.delete("HorizontalPodAutoscaler", app.namespace, "theirs")
        app.wait_for_condition("Scaling", "True", "Scaling")
        app.wait_until_settled(4, 5, messages=800)

    assert min(seen) == 4
    app.edit_scaler(mode="Advise")
    wait_for(lambda: not app.hpa(), "our HPA to go")
    app.finish()


def test_the_guides_token_lets_keda_read_the_decision_and_nothing_else(app):
    """docs/from-keda.md, with a pod that asks as KEDA's metrics-api scaler does."""
    blocks = re.findall(r"```yaml\n(.*?)```", (release.ROOT / "docs/from-keda.md").read_text(), re.DOTALL)
    guide = {manifest["kind"]: manifest for block in blocks for manifest in yaml.safe_load_all(block)}
    (trigger,) = guide.pop("ScaledObject")["spec"]["triggers"]
    authentication = guide.pop("TriggerAuthentication")
    (source,) = authentication["spec"]["secretTargetRef"]
    assert trigger["authenticationRef"]["name"] == authentication["metadata"]["name"]
    assert (trigger["metadata"]["authMode"], source["parameter"]) == ("bearer", "token")
    for manifest in guide.values():
        app.create(manifest)
    app.start_workers()
    app.apply_scaler(mode="Advise", minReplicas=3)
    app.wait_for_condition("Ready", "True")
    secret = wait_for(lambda: kube.get("Secret", app.namespace, source["name"]).get("data"), "the token")
    token = base64.b64decode(secret[source["key"]]).decode()
    (pod,) = kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")
    url = trigger["metadata"]["url"].replace("/shop/", f"/{app.namespace}/")
    script = textwrap.dedent(f"""
        import json, ssl, urllib.error, urllib.request
        trust = ssl.create_default_context(cafile="/var/run/secrets/kubernetes.io/serviceaccount/ca.crt")
        def get(url):
            request = urllib.request.Request(url, headers={{"Authorization": "Bearer " + {token!r}}})
            try:
                return json.load(urllib.request.urlopen(request, context=trust, timeout=60))
            except urllib.error.HTTPError as error:
                return error.code
        print(json.dumps([get(url) for url in {[url, f"{url}-other", url.rpartition("/")[0]]!r}]))
    """)  # that CA is the ConfigMap kube-root-ca.crt, which the guide mounts in KEDA

    done = kube.run("kubectl", "-n", app.namespace, "exec", "-i", pod["metadata"]["name"], "--", "python", stdin=script)

    value, another, all_of_them = json.loads(done.stdout)
    for key in trigger["metadata"]["valueLocation"].split("."):
        value = value[key]
    assert (value, another, all_of_them) == (3, 403, 403)
    assert url.startswith("https://")
    assert "exp" not in json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")), "KEDA would not renew it"


def test_a_users_own_hpa_follows_our_metric(app):
    app.start_workers()
    app.apply_scaler(mode="Advise", minReplicas=3)
    app.wait_for_condition("Ready", "True")
    assert app.replicas() == 1
    metric = {"name": "queuescaler-desired-replicas", "selector": {"matchLabels": {"queuescaler.io/name": SCALER}}}

    create_hpa(
        app, {"type": "External", "external": {"metric": metric, "target": {"type": "AverageValue", "averageValue": 1}}}
    )

    app.wait_for_replicas(3)
    assert kube.condition(app.scaler(), "Scaling") == ("True", "Advising")


def test_the_newer_of_two_queuescalers_touches_nothing_until_the_older_goes(app):
    app.start_workers()
    app.create(scaler_manifest() | {"metadata": {"name": "earlier"}})
    app.apply_scaler(minReplicas=2)

    app.wait_for_condition("Scaling", "False", "Conflict")
    assert (app.hpa(), app.replicas()) == (None, 1)
    kube.delete("QueueScaler", app.namespace, "earlier")

    app.wait_for_condition("Ready", "True")
    app.wait_for_replicas(2)


def test_a_pause_holds_at_zero_and_above_max_replicas(app):
    app.start_workers()
    app.apply_scaler(maxReplicas=2)

    pause(app, "3")
    app.wait_for_replicas(3)
    app.wait_for_condition("Scaling", "True", "Paused")
    assert (app.hpa()["spec"]["maxReplicas"], app.metric()) == (3, "3")

    pause(app, "none")
    wait_for(lambda: "must be a number" in json.dumps(app.status()), "a word on the bad value")
    assert app.replicas() == 3

    pause(app, "0")
    wait_for(lambda: not kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}"), "the pods to go")
    app.send(5)
    wait_for(lambda: app.metric("queuescaler-waiting") == "5", "the messages to be seen")
    assert app.replicas() == 0

    pause(app, None)
    app.finish()


def test_a_count_set_by_hand_is_reported_even_if_it_is_undone_between_two_samples(app):
    app.start_workers()
    app.apply_scaler()
    app.wait_for_condition("Ready", "True")

    for count in (3, 1):
        kube.patch("Deployment", app.namespace, WORKER, {"spec": {"replicas": count}})

    assert "to 3, and it goes back to 1" in wait_for(lambda: app.events("ScaledByHand"), "the event")[0]


def test_a_schedule_raises_the_floor_and_one_that_never_fires_is_reported(app):
    app.start_workers()
    always = {"cron": "* * * * *", "timeZone": "Asia/Tokyo", "duration": "5m", "minReplicas": 2}

    app.apply_scaler(schedules=[always, always | {"cron": "0 0 30 2 *", "minReplicas": 9}])

    app.wait_for_replicas(2)
    assert app.status()["reason"] == "Scheduled"
    assert "schedules[1]" in wait_for(lambda: app.events("BadSchedule"), "the event")[0]


def test_fallback_replicas_wake_the_workers_that_create_the_group(app):
    app.redis.delete(STREAM)
    app.start_workers(0)

    app.apply_scaler(minReplicas=0, fallbackReplicas=2)

    app.wait_for_condition("Measuring", "False", "StreamMissing")
    app.wait_for_replicas(2)
    app.wait_for_condition("Measuring", "True")
    assert app.redis.xinfo_groups(STREAM)[0]["name"] == GROUP


def test_the_target_and_the_hpa_may_come_change_and_go(app):
    app.apply_scaler(minReplicas=2)
    app.wait_for_condition("Scaling", "False", "TargetMissing")
    for _ in range(2):
        app.create_workers()
        app.wait_for_replicas(2)
        wanted = wait_for(app.hpa, "the HPA")["spec"]
        kube.delete("Deployment", app.namespace, WORKER)
        app.wait_for_condition("Scaling", "False", "TargetMissing")
        wait_for(lambda: not app.hpa(), "the HPA to go with it")
    app.create_workers()

    kube.patch(
        "HorizontalPodAutoscaler", app.namespace, wait_for(app.hpa, "the HPA") and HPA, {"spec": {"metrics": [PINNED]}}
    )
    wait_for(lambda: app.hpa()["spec"] == wanted, "the HPA to be repaired")
    kube.delete("HorizontalPodAutoscaler", app.namespace, HPA)
    wait_for(app.hpa, "the HPA to be made again")

    app.create_workers(kind="StatefulSet")
    app.edit_scaler(scaleTargetRef={"kind": "StatefulSet"})
    app.wait_for_replicas(2)
    wait_for(lambda: app.hpa()["spec"]["scaleTargetRef"]["kind"] == "StatefulSet", "the HPA to follow")


def test_a_rolling_update_at_constant_load_leaves_no_drift(app):
    app.start_workers(3)
    app.send(100)  # saturated pods give μ exactly, where half a minute of glimpses can be far out
    app.start_load(2.5 / JOB)
    app.apply_scaler()
    app.wait_until_settled(3, messages=200, at_most=6)  # it has the rate to learn first

    with replicas.polling(app.replicas) as seen:
        kube.run("kubectl", "-n", app.namespace, "rollout", "restart", "deployment", WORKER)
        kube.run("kubectl", "-n", app.namespace, "rollout", "status", "deployment", WORKER)
        app.wait_until_settled(3)

    assert set(seen) <= {3, 4}
    assert not app.events("ScaledByHand")
    app.finish()


def test_editors_manage_queuescalers_and_viewers_see_them(operator, bare_app):
    for role in ("edit", "view"):
        binding = {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": role}]}
        bare_app.create({"kind": "RoleBinding", "metadata": {"name": role}} | binding)

    def code(user, method, **options):
        path = kube.path("QueueScaler", bare_app.namespace)
        return kube.call(method, path, headers={"Impersonate-User": user}, **options).status_code

    wait_for(lambda: code("view", "GET") == code("edit", "GET") == 200, "the roles to be aggregated")
    assert [code(user, "POST", json=scaler_manifest()) for user in ("view", "edit")] == [403, 201]


def test_both_replicas_give_the_same_answer_and_only_to_the_front_proxy(app):
    app.start_workers()
    app.apply_scaler(minReplicas=2)
    app.wait_for_condition("Ready", "True")
    replicas.wait_for_both()
    stranger = {"X-Remote-User": "stranger"}

    for name in replicas.names():
        status, body = replicas.call(name, app.metric_path())
        assert (status, json.loads(body)["items"][0]["value"]) == (200, "2")
        assert replicas.call(name, app.metric_path(), certificate=None)[0] == 401
        assert replicas.call(name, app.metric_path(), certificate="admin")[0] == 401, "from the ordinary client CA"
        assert replicas.call(name, app.metric_path(), headers=stranger)[0] == 403
        assert replicas.call(name, release.METRICS, headers=stranger)[0] == 200
