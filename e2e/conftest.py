import fcntl
import os
from pathlib import Path

import pytest

from e2e.harness import release
from e2e.harness.app import App


@pytest.fixture
def operator():
    """The chart with its default values. A test that changes them puts them back, or uninstalls."""
    with Path(os.environ["CLUSTER_PKI"], "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run side by side
        if not release.is_installed():
            release.install()
        release.wait_until_available()


@pytest.fixture
def bare_app():
    """A namespace with nothing in it."""
    app = App()
    yield app
    try:
        print(app.describe(), release.logs()[-5000:])  # shown if the test failed
    finally:
        app.close()


@pytest.fixture
def app(operator, bare_app):
    bare_app.start_redis()
    return bare_app
