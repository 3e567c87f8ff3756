import pytest

from e2e.harness import release, replicas
from e2e.harness.app import App


def pytest_addoption(parser):
    parser.addoption("--beside-another-server", action="store_true", help="leave the APIService to someone else")


@pytest.fixture
def with_hpa(request):
    return not request.config.getoption("--beside-another-server")


@pytest.fixture
def operator(with_hpa):
    """The chart with its default values. A test that changes them puts them back, or uninstalls."""
    if with_hpa:
        release.ensure_installed()
    else:
        release.ensure_installed_beside_another_server()
    before = replicas.restarts()
    yield
    assert all(count == before.get(name, 0) for name, count in replicas.restarts().items()), "the operator crashed"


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
