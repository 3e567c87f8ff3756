import gc
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.lanes import share_out
from tests.support.redis_server import RedisServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # imports and simulations make many objects, and next to no cycles

NO_BUILD_FOR_THIS_MACHINE = 77  # from tools/need-conda, on a Mac only
LONGEST_FILES = {"test_packaging.py", "test_soak.py"}  # they go first, or the other workers would wait for them
NEEDS_LINUX = {
    "test_it_leaves_no_process_behind_not_even_a_child_that_ignores_sigterm": "/proc",
    "test_idle_workers_are_stopped_first_and_a_long_job_finishes_once": "/proc",
    "test_a_full_disk_ends_the_recording_and_nothing_else": "/dev/full",
}


def pytest_ignore_collect(collection_path, config):
    """Or each of a dozen workers would import every test."""
    if config.getoption("markexpr") == "realtime" and collection_path.match("test_*.py"):
        return "realtime" not in collection_path.read_text() or None


@pytest.hookimpl(trylast=True)  # after -m has chosen
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)
    if config.getoption("loadgroup", False):
        share_out(items, config.workerinput["workercount"])
    for item in items:
        if needed := NEEDS_LINUX.get(item.originalname):
            item.add_marker(pytest.mark.skipif(sys.platform != "linux", reason=f"it needs Linux's {needed}"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that was imported, while a test that measures time stands still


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
