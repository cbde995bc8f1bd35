"""Random blocks go to the model, to a chain, and to a chain that keeps crashing.

To try other seeds: SION_SEEDS=100-199 pytest tests/ledger/test_simulation.py
"""

import os
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

from sion.ledger.catalog import OPERATIONS
from sion.ledger.chain import Limits
from sion.ledger.operations import Pay
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.refusals import Refusal
from tests.ledger import audit, model
from tests.ledger.harness import PULSE_MS, Runner, genesis_of, plain_root
from tests.ledger.model.ids import merkle_root
from tests.ledger.traffic import BALANCES, Traffic

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SION_SEEDS", "1-5").split("-"))
SEEDS = range(FIRST_SEED, LAST_SEED + 1)
BLOCKS = 150
TINY = Limits(tail_bytes=16_000, tail_blocks=4, resident_bytes=40_000)


class Simulation:
    def __init__(self, seed: int, steady: Runner, shaken: Runner) -> None:
        self.steady, self.shaken = steady, shaken
        self.model = model.Model(steady.genesis)
        self.traffic = Traffic(seed, self.model)
        self.mishaps = Random(f"mishaps {seed}")
        self.spending = audit.Spending()
        self.results: dict[bytes, Result] = {}
        self.in_slot_order = steady.objects()
        self.seen: Counter = Counter()

    def step(self) -> None:
        envelopes, pulse = self.traffic.block(), self.traffic.now
        outcomes = self.steady.execute(envelopes, pulse, even_if_empty=True)
        assert [list(map(self.judged, each)) for each in outcomes] == self.model.execute(
            envelopes, pulse
        )
        self.check_block([outcome for each in outcomes for outcome in each])
        self.check_state()

        self.shake(envelopes, pulse)
        assert self.shaken.execute(envelopes, pulse, even_if_empty=True) == outcomes
        assert self.shaken.chain.head == self.steady.chain.head

    def judged(self, outcome: Outcome) -> model.Outcome:
        paid = outcome.ok and isinstance(self.traffic.transactions[outcome.digest].operation, Pay)
        return model.Outcome(outcome.code, outcome.fee, outcome.detail or None if paid else None)

    def check_block(self, outcomes: list[Outcome]) -> None:
        head, kept = self.steady.chain.head, []
        for outcome in outcomes:
            if outcome.status == "rejected":
                self.seen[outcome.refusal] += 1
            elif first := self.results.get(outcome.digest):
                assert outcome == first.outcome
                expired = first.transaction.valid_until < head.pulse
                same_block = outcome.height == head.height
                self.seen["repeat", "expired" if expired else same_block] += 1
            else:
                assert (outcome.height, outcome.index) == (head.height, len(kept))
                result = Result(self.traffic.transactions[outcome.digest], outcome)
                self.results[outcome.digest] = result
                self.spending.record(result)
                self.seen[outcome.refusal or type(result.transaction.operation)] += 1
                kept.append(outcome)
        claims = [claim for outcome in kept if (claim := self.judged(outcome).claim_id)]
        assert (head.transactions, head.claims) == (len(kept), len(claims))
        assert head.receipts_root == merkle_root([outcome.receipt_digest for outcome in kept])
        assert head.claims_root == merkle_root(claims)

    def check_state(self) -> None:
        stored = self.steady.objects()
        assert audit.without_blanks(stored) == audit.objects_of(self.model.world)
        assert audit.money_in(stored) == self.steady.genesis.supply
        # A block's new keys take the next slots, in the order of keys.
        self.in_slot_order |= stored
        assert self.steady.chain.head.state_root == plain_root(self.in_slot_order)

    def shake(self, envelopes: list[bytes], pulse: int) -> None:
        mishap = self.mishaps.randrange(25)
        if mishap == 0:  # a block that ran, and was lost before its commit
            self.shaken.chain.execute(self.shaken.admission.admit(envelopes), pulse * PULSE_MS)
        if mishap <= 3:
            self.shaken.restart(crash=mishap <= 2)

    def check_history(self) -> None:
        chain = self.shaken.chain
        assert self.shaken.objects() == self.steady.objects()
        audit.check_event_index(chain, list(self.results.values()))
        for digest, result in self.results.items():
            assert chain.history.find(digest, chain.head).result == result
        earlier = [chain.history.header(height).digest for height in range(chain.head.height)]
        assert chain.head.history_root == merkle_root(earlier)
        spans = [path.stem.split("-") for path in self.shaken.folder.glob("index/*/*.run")]
        assert any(int(last) - int(first) > 2 * TINY.tail_blocks for first, last in spans)


@cache
def simulate(seed: int) -> Counter:
    """Returns how often each refusal, each operation's success and each kind of repeat came up."""
    genesis = genesis_of(BALANCES)
    with (
        TemporaryDirectory() as folder,
        closing(Runner(Path(folder, "steady"), genesis)) as steady,
        closing(Runner(Path(folder, "shaken"), genesis, TINY)) as shaken,
    ):
        simulation = Simulation(seed, steady, shaken)
        try:
            for _ in range(BLOCKS):
                simulation.step()
            simulation.check_history()
        except Exception as error:
            error.add_note(f"seed {seed}, near height {steady.chain.head.height}")
            raise
    return simulation.seen


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ledger_agrees_with_the_model(seed):
    assert simulate(seed)[Pay] > 0


def test_the_seeds_reach_every_refusal_and_every_success():
    seen = sum(map(simulate, SEEDS), Counter())
    repeats = [("repeat", kind) for kind in (True, False, "expired")]
    assert [each for each in (*Refusal, *OPERATIONS.values(), *repeats) if not seen[each]] == []
