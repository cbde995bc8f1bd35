import pytest

from sion.agent.billing.bill import Bill
from sion.agent.models.providers import PROVIDERS
from tests.agent.billing.rigs import Clock


@pytest.fixture
def keys(monkeypatch):
    """Each provider has a key and its own address. Nothing is sent there."""
    for provider in PROVIDERS.values():
        monkeypatch.setenv(provider.key_variable, "unused")
        monkeypatch.delenv(provider.url_variable, raising=False)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def bill(clock):
    async with Bill.open(clock=clock, sleep=clock.sleep) as opened:
        yield opened
