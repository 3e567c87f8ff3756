import pytest

from e2e.harness import release, replicas
from e2e.harness.app import App

# Side by side, the long tests go first, so that all end together. One at a time, this needs the fewest installs.
ORDER = ["scaling", "untidy_queues", "celery", "on_time", "pressure", "installation", "metrics_api", "reserve"]
ORDER += ["other_peoples_clusters", "on_call", "neighbours", "pods_that_dont_start"]


def pytest_collection_modifyitems(items):
    places = {f"test_{name}.py": place for place, name in enumerate(ORDER)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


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
