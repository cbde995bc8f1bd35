import pytest
from msgspec.structs import replace

from sion.ledger.headers import BadProof
from sion.ledger.objects import Account, Kind
from sion.ledger.operations import Transfer
from sion.ledger.proofs import ObjectProof, is_in_history
from tests.ledger.harness import account

ALICE, SHOP = (Kind.ACCOUNT.key(account(name)) for name in ("alice", "shop"))


def prove(ledger, key):
    with ledger.chain.reading() as (state, head):
        return ObjectProof(*state.prove(key)), head.state_root


def test_an_object_is_proven_absent_and_then_present(ledger):
    absent, old_root = prove(ledger, SHOP)
    assert absent.value(SHOP, old_root) == b""
    ledger.must("alice", Transfer(account("shop"), 7))
    present, root = prove(ledger, SHOP)
    assert Account.decode(present.value(SHOP, root)).balance == 7
    with pytest.raises(BadProof, match="state root"):
        absent.value(SHOP, root)


@pytest.mark.parametrize("key", [b"\1" + bytes(32), b"\xfe" + b"\xff" * 32])
def test_absence_is_proven_at_both_ends_of_the_keys(ledger, key):
    proof, root = prove(ledger, key)
    assert proof.value(key, root) == b""


def test_no_true_leaf_can_show_an_object_absent(ledger):
    for other in (ledger.objects().keys() - {ALICE}) | {b"\1" + bytes(32)}:
        proof, root = prove(ledger, other)
        with pytest.raises(BadProof, match="about another object"):
            proof.value(ALICE, root)


def test_a_proof_altered_anywhere_is_refused(ledger):
    proof, root = prove(ledger, ALICE)
    leaf, slot, path = proof.leaf, proof.slot, proof.path
    leaves = [leaf[:at] + bytes([leaf[at] ^ 1]) + leaf[at + 1 :] for at in range(len(leaf))]
    leaves += [leaf[:size] for size in range(len(leaf))] + [leaf + b"\0"]
    slots = [slot ^ 1 << bit for bit in range(len(path) + 1)] + [slot - (1 << len(path))]
    paths = [[*path[:at], b"x" * 32, *path[at + 1 :]] for at in range(len(path))]
    paths += [[], path[:-1], [*path, root], [path[0] + b"\0", *path[1:]]]
    for field, values in {"leaf": leaves, "slot": slots, "path": paths}.items():
        for value in values:
            with pytest.raises(BadProof):
                replace(proof, **{field: value}).value(ALICE, root)


def test_the_newest_header_proves_every_older_one_and_no_other(ledger):
    for pulse in range(9):
        ledger.execute([], pulse, even_if_empty=True)
        if pulse == 4:
            ledger.restart()
    history, newest = ledger.chain.history, ledger.chain.head
    for height in range(newest.height + 1):
        header, proof = history.header(height), history.header_proof(height, newest)
        assert is_in_history(header, newest, proof)
        assert not is_in_history(replace(header, state_root=bytes(32)), newest, proof)
    assert not is_in_history(newest, history.header(3), [])
