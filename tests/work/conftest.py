import pytest

from tests.work.rigs import Desk


@pytest.fixture
def desk(helper, scripted):
    return Desk(helper, scripted)
