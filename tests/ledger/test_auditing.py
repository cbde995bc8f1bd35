import pytest
from msgspec.structs import replace

from sion._native.runs import RunSet
from sion._native.state import State
from sion.ledger.auditing import StateAudit, check_block, sum_state
from sion.ledger.headers import HEADER_BYTES, BadProof
from sion.ledger.money import USD
from sion.ledger.objects import Kind
from sion.ledger.operations import Pay, Transfer
from tests.ledger.harness import account


def stored(count):
    """The root and the pages of a state with this many accounts, and one object without money."""
    state = State(0, bytes(32), RunSet([]), lambda _: [])
    state.put(Kind.CARD.key(bytes(32)), b"not an amount")
    for number in range(count):
        state.put(Kind.ACCOUNT.key(number.to_bytes(32)), (3).to_bytes(8, "little"))
    return state.seal()[0], {
        (k[0], int.from_bytes(k[1:])): v for k, v in state.take_unsaved_pages()
    }


@pytest.mark.parametrize("count", [0, 62, 63, 4094, 4095, 9000])
def test_the_leaves_give_the_root_the_supply_and_the_pages_above(count):
    root, pages = stored(count)
    leaves = [page for (tier, _), page in pages.items() if tier == 0]
    assert sum_state(leaves) == (root, 3 * count)

    rebuilt = {}
    audit = StateAudit(lambda tier, index, page: rebuilt.update({(tier, index): page}))
    for index, page in enumerate(leaves):
        audit.add(page)
        assert audit.root([pages[tier, index >> 6 * tier] for tier in range(1, 6)]) == root
        assert (audit.root() == root) == (index == len(leaves) - 1)
    audit.finish()
    assert rebuilt == {place: page for place, page in pages.items() if place[0]}


def test_pages_that_are_cut_or_short_are_refused():
    _, pages = stored(100)
    for wrong in ([pages[0, 0][:-1]], [b""], [pages[0, 1], pages[0, 0]], [bytes(4)]):
        with pytest.raises(BadProof, match="not laid out"):
            sum_state(wrong)


def test_no_byte_of_a_block_can_change_but_a_signers_policy(ledger):
    agent = ledger.register("helper")
    operations = [Pay(agent, account("bob"), amount) for amount in (1, 900 * USD)]
    outcomes = ledger.submit(ledger.sign("helper", *operations, Transfer(account("alice"), 1)))
    header = ledger.chain.head
    entries = ledger.chain.history.record(header.height)[HEADER_BYTES:]
    assert check_block(header, entries, ledger.domains)[0] == [each.digest for each in outcomes]

    def passes(header, entries):
        try:
            return bool(check_block(header, entries, ledger.domains))
        except BadProof:
            return False

    free = [
        at
        for at in range(len(entries))
        if passes(header, entries[:at] + bytes([entries[at] ^ 3]) + entries[at + 1 :])
    ]
    assert free == [int.from_bytes(entries[at : at + 4], "little") + 2 for at in (0, 4, 8)]
    assert not any(passes(header, each) for each in (entries + b"\0", entries[:-1], b""))
    assert not passes(replace(header, claims_root=bytes(32)), entries)
