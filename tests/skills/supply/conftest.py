import pytest

from sion.client import USD, AtomClass, PostBond
from tests.actors import ALICE, BOB, CAROL
from tests.skills.supply.rigs import Market
from tests.trust.market import done


@pytest.fixture
async def market(sion, client, tmp_path):
    """Bob's bond is 400 USD, alice's as an auditor 100, and helper's budget 200."""
    await done(client, CAROL, PostBond("adjudicator", 1000 * USD, AtomClass.ADJUDICATOR))
    await done(client, BOB, PostBond("publisher", 400 * USD))
    await done(client, ALICE, PostBond("auditor", 100 * USD))
    made = Market(sion, client, tmp_path / "work" / "reports")
    made.write()
    made.agent = await made.register("helper")
    return made


@pytest.fixture
def refused(client):
    """`await refused(command, words)` holds it to an error, with nothing signed."""

    async def check(command, words):
        before = (await client.events(limit=1000)).events
        failure = await command
        assert words in getattr(failure, "err", failure)
        assert "signs:" not in getattr(failure, "out", "")
        assert (await client.events(limit=1000)).events == before

    return check
