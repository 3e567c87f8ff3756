import os
import subprocess
from pathlib import Path

import pytest

from tests.support.redis_server import RedisServer

NEED_CONDA = Path(__file__).parents[2] / "tools/need-conda"
OTHER_SERVERS = {
    "redis-6": ("redis-server=6.2", "redis-server"),
    "redis-8": ("redis-server=8", "redis-server"),
    "valkey": ("valkey-server", "valkey-server"),
}


def program_of(kind):
    if kind == "system":
        return "redis-server"
    package, program = OTHER_SERVERS[kind]
    directory = Path(os.environ.get("TMPDIR", "/var/tmp"), f"queuescaler-{os.getuid()}", kind)
    subprocess.run([NEED_CONDA, directory, package], check=True)
    return directory / "run" / program


@pytest.fixture(
    scope="session", params=["system", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("redis-8", "valkey"))]
)
def _each_server(request):
    with RedisServer(program=program_of(request.param)) as server:
        yield server


@pytest.fixture
def any_server(_each_server):
    """The system's Redis (Debian's is 7.0), Redis 8 and Valkey in turn. Each is wrong about `lag` in its own way."""
    _each_server.client.flushall()
    return _each_server
