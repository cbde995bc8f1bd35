import pytest

from sion.ledger.operations import Transfer
from tests.ledger.audit import paged_events
from tests.ledger.harness import account


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_accounts_that_start_alike_each_list_their_event_once(ledger, limit):
    alice = account("alice")
    mistyped = alice[:31] + bytes([alice[31] ^ 1])
    first = ledger.must("alice", Transfer(mistyped, 1))
    second = ledger.must("alice", Transfer(account("bob"), 2))
    for party, expected in ((alice, [first, second]), (mistyped, [first])):
        assert [outcome for _, outcome in paged_events(ledger.chain, party, limit)] == expected
