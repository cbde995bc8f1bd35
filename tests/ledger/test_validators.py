"""Epochs in a chain's headers, and blocks that are stored before they are final."""

import pytest

from sion.ledger.chain import Chain, Limits
from sion.ledger.operations import Transfer
from sion.ledger.refusals import Refusal
from sion.ledger.validators import SetValidators, Validator, ValidatorsChanged
from tests.ledger.harness import Ledger, account, keys

NEWCOMER = Validator(keys("dual newcomer").public.encoded, 7)


@pytest.fixture
def ledger(tmp_path):
    opened = Ledger(tmp_path, Limits(tail_blocks=2))
    yield opened
    opened.close()


@pytest.mark.parametrize("crash", [False, True])
def test_the_old_validators_sign_the_header_that_names_the_new(ledger, crash):
    first = ledger.chain.validators
    second = first.followed_by([NEWCOMER])
    ledger.chain.commit(ledger.chain.execute([], 0, successors=second))
    assert (ledger.chain.head.epoch, ledger.chain.head.next_validators) == (0, second.digest)
    assert ledger.last_block()[0].events == [ValidatorsChanged(1, (NEWCOMER.id,))]

    ledger.restart(crash=crash)
    assert ledger.chain.validators == second
    ledger.execute([], 1, even_if_empty=True)
    assert (ledger.chain.head.epoch, ledger.chain.head.next_validators) == (1, second.digest)


def test_nobody_can_submit_a_change_of_validators(ledger):
    usurpers = SetValidators(ledger.chain.validators.followed_by([NEWCOMER]))
    ((outcome,),) = ledger.execute([ledger.sign("alice", usurpers)], 0)
    assert outcome.refusal == Refusal.UNKNOWN_OPERATION
    assert ledger.chain.validators.epoch == 0


def test_blocks_that_never_became_final_leave_no_trace(ledger):
    ledger.execute([ledger.sign("alice", Transfer(account("bob"), 1))], 0)
    final, objects = ledger.chain.head, ledger.objects()
    envelopes = [ledger.sign("alice", Transfer(account("dave"), 2)) for _ in range(5)]
    for envelope in envelopes:  # enough for a checkpoint to fall due
        block = ledger.chain.execute(ledger.admission.admit([envelope]), 0)
        ledger.chain.commit(block, final=False)
    ledger.close()

    with Chain(ledger.folder, ledger.genesis, final_height=final.height) as chain:
        assert chain.head == final
    ledger.open()
    assert (ledger.chain.head, ledger.objects()) == (final, objects)
    ((outcome,),) = ledger.execute(envelopes[-1:], 0)
    assert (outcome.ok, outcome.height) == (True, final.height + 1)
