import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.redis_server import RedisServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

NO_BUILD_FOR_THIS_MACHINE = 77  # from tools/need-conda, on a Mac only
NEEDS_LINUX = {
    "test_it_leaves_no_process_behind_not_even_a_child_that_ignores_sigterm": "/proc",
    "test_idle_workers_are_stopped_first_and_a_long_job_finishes_once": "/proc",
    "test_a_full_disk_ends_the_recording_and_nothing_else": "/dev/full",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if needed := NEEDS_LINUX.get(item.originalname):
            item.add_marker(pytest.mark.skipif(sys.platform != "linux", reason=f"it needs Linux's {needed}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_a_missing_build())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_a_missing_build())


def _skipping_a_missing_build():
    try:
        return (yield)
    except subprocess.CalledProcessError as error:
        if error.returncode == NO_BUILD_FOR_THIS_MACHINE and Path(error.cmd[0]).name == "need-conda":
            pytest.skip(f"{error.cmd[-1]} could not be installed from conda-forge on this Mac")
        raise


@pytest.fixture(scope="session")
def _shared_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def server(_shared_server):
    """An empty Redis. A test that stops or configures one starts its own."""
    _shared_server.client.flushall()
    return _shared_server
