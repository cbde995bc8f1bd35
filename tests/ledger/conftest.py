from contextlib import closing

import pytest

from tests.ledger.harness import Ledger
from tests.ledger.market import Market


@pytest.fixture
def ledger(tmp_path):
    opened = Ledger(tmp_path / "chain")
    yield opened
    opened.close()


@pytest.fixture
def market(tmp_path):
    """Whatever a test does to it must then survive a crash and a replay from genesis."""
    with closing(Market(tmp_path / "chain")) as opened:
        yield opened
        before = opened.chain.head, opened.objects()
        opened.restart(crash=True)
        assert (opened.chain.head, opened.objects()) == before
