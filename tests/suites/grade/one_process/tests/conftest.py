import pytest
from zoo import Cage


@pytest.fixture(scope="module")
def cage():
    return Cage(size=10)
