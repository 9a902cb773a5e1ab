import pytest

from tests.launches.runs import Runs


@pytest.fixture
def runs(shop):
    return Runs(shop)
