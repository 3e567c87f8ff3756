"""Each alert fires for the sick queue and not for the healthy one, by `promtool test rules`."""

import subprocess
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

RULES = Path(__file__).parents[1] / "charts/queuescaler/files/alerts.yaml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}


def series(name, sick, healthy, labels=""):
    queues = (("sick", sick), ("healthy", healthy))
    return {
        f'queuescaler_{name}{{namespace="shop", name="{queue}"{labels}}}': values for queue, values in queues if values
    }


def condition(kind, status, reason):
    return series("condition", "1x300", None, f', type="{kind}", status="{status}", reason="{reason}"') | series(
        "condition", None, "1x300", f', type="{kind}", status="True", reason="Fine"'
    )


CASES = {  # the input, a time at which it is still quiet, and one at which it fires
    "MessagesLate": (  # half are late from the fourth hour on, against one in fifty all along
        series("allowed_late_ratio", "0.01x300", "0.01x300")
        | series("started_messages_total", "0+100x300", "0+100x300")
        | series("late_messages_total", "0x240 0+50x60", "0+2x300"),
        "250m",
        "265m",
    ),
    "MessagesStuck": (series("drain_time_used_ratio", "1.02x300", "0.98x300"), "4m", "6m"),
    "BacklogGrowing": (
        series("drain_time_used_ratio", "0.7x300", "0.1x300") | series("waiting_messages", "0+50x300", "0+1x300"),
        "14m",
        "20m",
    ),
    "AtMaxReplicas": (condition("KeepingUp", "False", "AtMaxReplicas"), "9m", "11m"),
    "ScalingIneffective": (condition("KeepingUp", "False", "ScalingIneffective"), "4m", "6m"),
    "NotMeasuring": (condition("Measuring", "False", "AuthFailed"), "4m", "6m"),
    "NotScaling": (condition("Scaling", "False", "ScaleRefused"), "0m", "1m"),
    "PodsNotReady": (condition("KeepingUp", "False", "PodsNotReady"), "4m", "6m"),
    "OperatorBlind": ({'queuescaler_watches_failing{pod="a"}': "0x10 4x20"}, "10m", "11m"),
    "MessagesLost": (condition("KeepingUp", "False", "MessagesLost"), "6h", "1m"),
    "LeftPaused": (condition("Scaling", "True", "Paused"), "3h", "250m"),
    "OperatorDown": ({'queuescaler_leader{pod="a"}': "1x10 0x20", 'queuescaler_leader{pod="b"}': "0x30"}, "11m", "12m"),
}


@pytest.mark.parametrize("alert", ALERTS)
def test_alert(alert, tmp_path):
    check(alert, *CASES[alert.removeprefix("QueueScaler")], tmp_path)


def test_the_lateness_alert_follows_the_target(tmp_path):
    """One message in twenty is late, which is far too many for 99.9% and fine for 90%."""
    inputs = series("allowed_late_ratio", "0.001x300", "0.1x300")
    inputs |= series("started_messages_total", "0+100x300", "0+100x300")
    inputs |= series("late_messages_total", "0x240 0+5x60", "0+5x300")

    check("QueueScalerMessagesLate", inputs, "245m", "270m", tmp_path)


def check(alert, inputs, quiet_at, firing_at, tmp_path):
    summary = ALERTS[alert]["annotations"]["summary"].replace("{{ $labels.namespace }}/{{ $labels.name }}", "shop/sick")
    queue = {} if "Operator" in alert else {"namespace": "shop", "name": "sick"}
    fired = {"exp_labels": ALERTS[alert]["labels"] | queue, "exp_annotations": {"summary": summary}}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "alert_rule_test": [
            {"alertname": alert, "eval_time": quiet_at, "exp_alerts": []},
            {"alertname": alert, "eval_time": firing_at, "exp_alerts": [fired]},
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))

    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
