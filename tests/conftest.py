import pytest
from hypothesis import settings

from tests.support.redis_server import RedisServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _shared_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def server(_shared_server):
    """An empty Redis. A test that stops or configures one starts its own."""
    _shared_server.client.flushall()
    return _shared_server
