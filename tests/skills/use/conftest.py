import pytest

from sion.agent.billing.bill import Bill
from sion.agent.sessions import SessionStore
from tests.skills.supply.conftest import market  # noqa: F401
from tests.skills.use.rigs import SkilledRig


@pytest.fixture
async def rig(tmp_path):
    async with SessionStore.open() as store, Bill.open() as bill:
        yield SkilledRig(store, bill, tmp_path / "skills")
