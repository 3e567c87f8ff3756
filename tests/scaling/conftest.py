from tests.support.timeline import seed  # noqa: F401
