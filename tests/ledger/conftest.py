import pytest

from tests.ledger.harness import Ledger


@pytest.fixture
def ledger(tmp_path):
    opened = Ledger(tmp_path / "chain")
    yield opened
    opened.close()
