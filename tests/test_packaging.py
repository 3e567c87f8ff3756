"""Both ways to install, each into a clean environment outside the checkout: plainly, and then with the extra."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from queuescaler import __version__
from queuescaler.kube.client.resources import QUEUESCALERS
from tests.keda.inputs import SAMPLE
from tests.support.api_stand_in import ApiStandIn
from tests.support.kubeconfig import kubeconfig_to_nowhere
from tests.support.kubectl import path_with_kubectl, serving
from tests.support.local_run import default_signals, running
from tests.support.reviewed import Reviewed
from tests.support.streams import add, create
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True)


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs(source, server, tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", kubeconfig_to_nowhere(tmp_path))
    monkeypatch.setenv("QUEUESCALER_REDIS_URL", server.url)
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+file://{ROOT}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    python, program = tmp_path / "venv/bin/python", tmp_path / "venv/bin/queuescaler"
    install = "--python", python, "install", "--no-compile", "-c", ROOT / "requirements.txt"

    pip(*install, package)

    output(python, "-c", "import queuescaler.backpressure.asgi, queuescaler.backpressure.pressure")
    assert output(program.with_name("kubectl-queuescaler"), "--version").split()[1] == __version__
    for command in ("operator", "before-uninstall"):
        refused = subprocess.run([program, command], capture_output=True, text=True, timeout=60)
        assert refused.returncode == 2
        assert "needs cryptography, kopf, kubernetes: install QueueScaler with its [operator] extra" in refused.stderr
    create(server.client)
    with running(tmp_path, server, "sleep", "600", program=[program]) as run:
        assert wait_for(lambda: run.get("/pressure/default/jobs").json().get("state"), "a decision") == "ok"
    if source == "wheel":  # the git URL gives the same files
        check_the_other_commands(program, server)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{path_with_kubectl()}")
        check_the_plugin(tmp_path / "config")

    pip(*install, f"queuescaler[operator]=={__version__}")  # pip adds the extra to what is installed

    # With no API server to reach, the operator must come up, stay alive, and say why it is not ready.
    command = [program, "operator", "--host=127.0.0.1", "--http-port=0", "--https-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as operator:
        first_words = operator.stderr.readline()
        operator.terminate()
    assert "no answer from the API server" in first_words
    assert operator.returncode == 0


def check_the_other_commands(program, server):
    add(server.client, 7)
    assert '"waiting": 7' in output(program, "inspect", server.url, "jobs", "workers", "--json")
    assert "replicas needed: 4" in output(program, "plan", "--arrival-rate=200", "--service-rate=50")
    assert "kind: QueueScaler" in output(program, "from-keda", "-f", SAMPLE, "--drain-time=1m")
    assert "QueueScaler" in output(program, "backtest", "-f", "scaler.yaml", "--job-duration=2s", "--startup-time=5s")
    assert output(program, "dead-letters", "list", server.url, "jobs") == ""
    watch = [program, "watch", "-f", "scaler.yaml", "--record=samples"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True, preexec_fn=default_signals) as watching:
        _, row = watching.stdout.readline(), watching.stdout.readline()
        watching.send_signal(signal.SIGINT)
    assert row.split()[1] == "7"
    assert '"replicas"' in output(program, "replay", "-f", "scaler.yaml", "samples")


def check_the_plugin(kubeconfig):
    stand_in = ApiStandIn()
    stand_in.put(QUEUESCALERS.path("shop", "emails"), Reviewed(1).found)
    with serving(stand_in, kubeconfig):
        assert "shop/emails scales" in output("kubectl", "queuescaler", "explain", "emails", "--kubeconfig", kubeconfig)
        assert "shop/emails" in output("kubectl", "queuescaler", "report", "-A", "--kubeconfig", kubeconfig)
