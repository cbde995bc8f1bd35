import pytest

from sion.crypto import merkle
from sion.ledger.fields import InvalidOperation
from sion.ledger.logs import CommitLog, LogHead, OpenLog, log_id
from sion.ledger.operations import Resume, Suspend
from sion.ledger.refusals import Refusal
from tests.ledger.harness import account
from tests.ledger.market import NOWHERE

ATOMS = [b"atom %d" % number for number in range(5)]


def commit(market, log, atoms, old_size, writer="alice", **changes):
    tree = merkle.Tree(atoms)
    proof = tuple(tree.consistency_proof(min(old_size, tree.size)))
    return market.refusal(writer, CommitLog(log, tree.size, tree.root, proof, **changes))


@pytest.fixture
def log(market):
    """Alice's, with three atoms."""
    log = log_id(market.must("alice", OpenLog(policy=NOWHERE)).digest)
    assert commit(market, log, ATOMS[:3], 0) is None
    return log


def test_three_grows_to_five_and_five_cannot_become_four(market, log):
    market.now = 9
    assert commit(market, log, ATOMS, 3, index=b"i" * 32) is None
    assert commit(market, log, ATOMS[:4], 5) == Refusal.LOG_SHRINKS
    assert market.view.load(LogHead, log) == LogHead(
        account("alice"), None, NOWHERE, 9, 5, merkle.root(ATOMS), b"i" * 32, commits=2
    )


@pytest.mark.parametrize("size", [3, 5])
def test_an_edited_atom_fails(market, log, size):
    edited = [ATOMS[0], b"edited", *ATOMS[2:size]]
    assert commit(market, log, edited, 3) == Refusal.NOT_AN_EXTENSION


def test_the_same_size_keeps_the_root_and_may_move_the_manifest(market, log):
    assert commit(market, log, ATOMS[:3], 3, manifest=NOWHERE) is None
    head = market.view.load(LogHead, log)
    assert (head.root, head.manifest, head.commits) == (merkle.root(ATOMS[:3]), NOWHERE, 2)


def test_only_the_writer_commits_and_only_until_the_log_is_sealed(market, log):
    assert commit(market, NOWHERE, ATOMS, 3) == Refusal.UNKNOWN_LOG
    assert commit(market, log, ATOMS, 3, "bob") == Refusal.NOT_THE_WRITER
    assert commit(market, log, ATOMS[:4], 3, seal=True) is None
    assert commit(market, log, ATOMS, 4) == Refusal.LOG_SEALED


def test_an_agents_log_needs_its_signature_and_its_standing(market):
    agent = market.register("agent")
    assert market.refusal("alice", OpenLog(agent)) == Refusal.NOT_THE_AGENT
    log = log_id(market.must("agent", OpenLog(agent)).digest)
    market.must("alice", Suspend(agent))
    assert market.refusal("agent", OpenLog(agent)) == Refusal.CHARTER_SUSPENDED
    assert commit(market, log, ATOMS, 0, "agent") == Refusal.CHARTER_SUSPENDED
    market.must("alice", Resume(agent))
    assert commit(market, log, ATOMS, 0, "agent") is None


def test_a_proof_has_at_most_128_hashes_whatever_the_size(market, log):
    longest = CommitLog(log, 2**62, NOWHERE, (NOWHERE,) * 128)
    assert market.refusal("alice", longest) == Refusal.NOT_AN_EXTENSION
    assert market.refusal("alice", CommitLog(log, 2**62 + 1, NOWHERE)) == Refusal.MALFORMED
    with pytest.raises(InvalidOperation, match="0 to 128, not 129"):
        CommitLog(log, 5, NOWHERE, (NOWHERE,) * 129)
