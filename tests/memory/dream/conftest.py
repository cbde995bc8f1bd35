import pytest

from tests.memory.dream.rigs import Sleeper


@pytest.fixture
def agent(memory):
    return Sleeper(memory)
