"""Real Redis servers, on loopback."""

import socket
import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.waiting import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, *config, program="redis-server", sentinel=False):
        """`config` holds lines of redis.conf, in which {spare} and {tls} stand for two more free ports."""
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        self._command = [program, "redis.conf", *(["--sentinel"] if sentinel else [])]
        for _ in range(5):  # another process may take a port between our look and Redis's
            self.port, self.spare_port, self.tls_port = free_port(), free_port(), free_port()
            lines = ["bind 127.0.0.1", f"port {self.port}", *([] if sentinel else ['save ""']), *config]
            Path(self._directory.name, "redis.conf").write_text(
                "\n".join(lines).replace("{spare}", str(self.spare_port)).replace("{tls}", str(self.tls_port))
            )
            if self.start():
                break
        else:
            raise AssertionError(f"Redis did not start: {self._log.read_text()}")
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        self._directory.cleanup()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, cwd=self._directory.name, stdout=log, stderr=log)
        started = ("Ready to accept", "Sentinel ID")
        wait_for(
            lambda: self.process.poll() is not None or any(text in self._log.read_text() for text in started),
            "Redis",
            every=0.01,
        )
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()
