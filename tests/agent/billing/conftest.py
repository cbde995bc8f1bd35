import pytest

from sion.agent.billing.bill import Bill
from tests.agent.billing.rigs import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def bill(clock):
    async with Bill.open(clock=clock, sleep=clock.sleep) as opened:
        yield opened
