"""The short fault run. `tools/fault_run.py` is the long one."""

from dataclasses import replace
from itertools import islice

import pytest
from msgspec.structs import replace as changed

from sion.crypto import merkle
from sion.ledger.headers import Header
from sion.ledger.operations import Pay
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.refusals import FIRST_FAILURE
from sion.ledger.transactions import PROTOCOL_VERSION, Transaction
from tests.node.cluster.etcd_rig import needs_etcd
from tests.node.cluster.faults.checks import violations
from tests.node.cluster.faults.injecting import Injector
from tests.node.cluster.faults.record import Block, Ending, Injected, Payment, Record, Sighting
from tests.node.cluster.faults.run import FaultRun
from tests.node.cluster.faults.schedule import long_schedule, short_schedule

SEED = 1
AGENT, NOTHING = b"a" * 32, bytes(32)
START_MS = 1_000_000


@needs_etcd
async def test_nothing_is_lost_repeated_or_forked_under_faults(tmp_path):
    run = FaultRun(tmp_path, SEED, rate=16, tell=print)
    assert await run.run(short_schedule(SEED)) == []
    faults = {each.kind: each for each in run.record.faults}
    assert faults.keys() > {"kill", "kill_etcd_leader", "pause", "partition", "skew"}
    assert all(each.took_effect and each.paid_after for each in faults.values())
    assert {kind for kind, each in faults.items() if not each.paid_during} == {"partition"}
    assert run.record.sightings
    assert run.record.proven_reads


def test_a_seed_decides_the_faults():
    def first(seed):
        return list(islice(long_schedule(seed), 24))

    assert first(1) == first(1) != first(2)
    kinds = {fault.kind for episode in first(1) for fault in episode.faults}
    assert kinds == {name for name in vars(Injector) if name[0] != "_"} - {"run"}
    assert any(len(episode.faults) > 1 for episode in first(1))


# The checks, on made-up runs. Payment N is of N micro-USD, and is answered in block N.


def outcome(number, height=None):
    return Outcome(bytes([number]) * 32, 0, 1, height or number, 0, number, b"")


def ending_of(*numbers_by_block, late_ms=0):
    history, blocks = merkle.Frontier(), []
    for height, numbers in enumerate(((), *numbers_by_block)):
        results = [
            Result(Transaction(AGENT, Pay(AGENT, NOTHING, each), 100, 1), outcome(each, height))
            for each in numbers
        ]
        receipts = merkle.root([each.outcome.receipt_digest for each in results])
        header = Header(
            *(PROTOCOL_VERSION, NOTHING, 0, height, START_MS + height + late_ms, height),
            *(len(results), 0, NOTHING, NOTHING, NOTHING, receipts, NOTHING, history.root),
        )
        history.append(header.digest)
        blocks.append(Block(header, results))
    spent = {AGENT: (sum(map(sum, numbers_by_block)), height)}
    heads = [(height, header.digest.hex(), NOTHING.hex())] * 4
    return Ending(blocks, spent, heads, [0] * 4, [['{"level": "warning"}']] * 4)


@pytest.fixture
def record():
    """Payments 1 and 2 were acknowledged, 3 is in doubt, and 4 was not taken."""
    payments = [Payment(START_MS, [outcome(each)], START_MS + 10) for each in (1, 2)]
    payments += [Payment(START_MS), Payment(START_MS, untaken=True)]
    return Record({outcome(number).digest: each for number, each in enumerate(payments, 1)})


SOUND = ending_of([1], [2])


def test_a_payment_in_doubt_may_have_run_or_not(record):
    record.sightings.append(Sighting("validator 0", SOUND.blocks[2].header, START_MS))
    assert violations(record, SOUND) == violations(record, ending_of([1], [2], [3])) == []


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (ending_of([1], []), "is lost"),
        (ending_of([1], [2, 2]), "ran 2 times"),
        (ending_of([1], [2], [3], [3]), "ran 2 times"),
        (ending_of([1], [2], [4]), "told that it would not"),
        (ending_of([1], [2], [5]), "nobody sent it"),
        (ending_of([1], [2], late_ms=6000), "ms ahead"),
        (ending_of([1], [2], late_ms=-6000), "ms behind"),
        (replace(SOUND, spent={AGENT: (4, 2)}), "its budget fell by 4"),
        (replace(SOUND, heads=[*SOUND.heads[:3], ending_of([1], [3]).heads[0]]), "3 ends on"),
        (replace(SOUND, blocks=[*ending_of([1], late_ms=1).blocks, SOUND.blocks[2]]), "not follow"),
        (replace(SOUND, evidence=[0, 1, 0, 0]), "1 holds evidence"),
        (replace(SOUND, logs=[["Traceback (most recent call last):"]]), "logged: Traceback"),
        (replace(SOUND, logs=[['{"level": "error"}']]), "0 logged"),
    ],
)
def test_a_wrong_ending_is_a_violation(record, ending, words):
    found = violations(record, ending)
    assert found
    assert all(words in each for each in found)


def test_an_outcome_other_than_the_acknowledged_one_is_a_violation(record):
    record.payments[outcome(2).digest].answers.append(changed(outcome(2), code=FIRST_FAILURE))
    (found,) = violations(record, SOUND)
    assert "was acknowledged as" in found


@pytest.mark.parametrize(("height", "words"), [(2, "conflicts"), (3, "is lost")])
def test_a_certificate_outside_the_chain_is_a_violation(record, height, words):
    other = ending_of([1], [3], [2]).blocks[height].header
    record.sightings.append(Sighting("validator 2", other, START_MS))
    (found,) = violations(record, SOUND)
    assert words in found


def test_a_pulse_that_stands_still_under_one_wrong_clock_is_a_violation(record):
    record.faults.append(Injected("skew", START_MS, START_MS + 20, alone=True, offset_ms=9000))
    assert violations(record, SOUND) == []
    record.payments[outcome(2).digest].answered_ms += 1000
    (found,) = violations(record, SOUND)
    assert "stood still" in found
