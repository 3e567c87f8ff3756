from pathlib import Path

import pytest

MINIMAL = Path(__file__).parents[2] / "deploy/examples/minimal.yaml"


@pytest.fixture
def manifest():
    return MINIMAL
