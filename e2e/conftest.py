import pytest

from e2e.harness import release
from e2e.harness.app import App


@pytest.fixture
def operator():
    """The chart with its default values. A test that changes them puts them back, or uninstalls."""
    release.ensure_installed()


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
