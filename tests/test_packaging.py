"""Both ways to install, each into a clean environment outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from queuescaler import __version__
from tests.support.kubeconfig import kubeconfig_to_nowhere
from tests.support.local_run import running
from tests.support.streams import create
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs(source, server, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+file://{ROOT}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip("--python", tmp_path / "venv/bin/python", "install", "--no-compile", "-c", ROOT / "requirements.txt", package)
    program = tmp_path / "venv/bin/queuescaler"

    assert (
        subprocess.check_output([program.with_name("kubectl-queuescaler"), "--version"], text=True).split()[1]
        == __version__
    )
    create(server.client)
    with running(tmp_path, server, "sleep", "600", program=[program]) as run:
        assert wait_for(lambda: run.get("/pressure/default/jobs").json().get("state"), "a decision") == "ok"

    # With no API server to reach, the operator must come up, stay alive, and say why it is not ready.
    command = [program, "operator", "--host=127.0.0.1", "--http-port=0", "--https-port=0"]
    environment = os.environ | {"KUBECONFIG": kubeconfig_to_nowhere(tmp_path)}
    with subprocess.Popen(command, env=environment, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as operator:
        first_words = operator.stderr.readline()
        operator.terminate()
    assert "no answer from the API server" in first_words
    assert operator.returncode == 0
