"""A real Prometheus, on loopback, that already holds a history."""

import subprocess
from contextlib import contextmanager

from tests.support.redis_server import free_port
from tests.support.waiting import wait_for


@contextmanager
def prometheus_with(history, directory, web_config=""):
    """`history` has each series' (time, value) points. Gives the URL."""
    lines = [f"{series} {value} {time:.3f}\n" for series, points in history.items() for time, value in points]
    (directory / "history").write_text("".join(lines) + "# EOF\n")
    (directory / "prometheus.yml").write_text("")
    (directory / "web.yml").write_text(web_config)
    fill = "promtool tsdb create-blocks-from openmetrics --max-block-duration=500h history data"
    subprocess.run(fill.split(), cwd=directory, check=True, capture_output=True)
    log = directory / "log"
    for _ in range(5):  # another process may take the port between our look and Prometheus's
        address = f"127.0.0.1:{free_port()}"
        command = ["prometheus", "--config.file=prometheus.yml", "--web.config.file=web.yml"]
        command += ["--storage.tsdb.path=data", f"--web.listen-address={address}"]
        with log.open("w") as file, subprocess.Popen(command, cwd=directory, stdout=file, stderr=file) as process:
            try:
                wait_for(lambda: process.poll() is not None or "is ready" in log.read_text(), "Prometheus", every=0.05)
                if process.poll() is None:
                    yield f"http://{address}"
                    return
            finally:
                process.kill()
    raise AssertionError(f"Prometheus did not start: {log.read_text()}")
