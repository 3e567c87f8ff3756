from e2e.harness import kube, replicas
from e2e.harness.app import JOB, SCALER, STREAM
from tests.support.waiting import wait_for


def token(app, account, *audiences):
    app.create({"kind": "ServiceAccount", "metadata": {"name": account}})
    path = f"{kube.path('ServiceAccount', app.namespace, account)}/token"
    return kube.checked(kube.call("POST", path, json={"spec": {"audiences": audiences}}))["status"]["token"]


def test_at_max_replicas_pressure_turns_to_shed_and_back(app):
    app.start_workers()
    app.apply_scaler(maxReplicas=1, drainTime="20s")
    producer, stranger = token(app, "producer", "queuescaler"), token(app, "stranger")
    subjects = [{"kind": "ServiceAccount", "name": "producer"}]
    binding = {"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": subjects}
    app.create({"kind": "RoleBinding", "metadata": {"name": "producer"}} | binding)
    replicas.wait_for_both()

    with replicas.plain_http() as each_replica:

        def ask(bearer=producer, name=SCALER):
            return [
                get(f"/pressure/{app.namespace}/{name}", {"Authorization": f"Bearer {bearer}"}) for get in each_replica
            ]

        def wait_for_state(state):
            wait_for(lambda: [answer.json().get("state") for answer in ask()] == [state, state], f"both to say {state}")
            return ask()[0].json()

        assert wait_for_state("ok")["retryAfterSeconds"] == 0
        for bearer, name, code in (
            ("", SCALER, 401),
            ("forged", SCALER, 401),
            (stranger, SCALER, 403),
            (producer, "x", 404),
        ):
            assert {answer.status_code for answer in ask(bearer, name)} == {code}

        app.send(round(40 / JOB))
        answer = wait_for_state("shed")
        assert (answer["desiredReplicas"], answer["retryAfterSeconds"] > 0) == (1, True)
        assert app.status()["pressure"]["state"] == "shed"
        assert f'namespace="{app.namespace}",state="shed"}} 1.0' in replicas.series(replicas.leader())
        wait_for_state("ok")

        app.finish()
        app.edit_scaler(redis={"streams": [{"name": f"not-{STREAM}"}]})
        wait_for(
            lambda: {answer.status_code for answer in ask()} == {503}, "no answer for a queue that is not measured"
        )
