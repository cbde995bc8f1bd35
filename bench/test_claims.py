"""The same deciding, slashing and expiring, on a ledger of 1,000 claims and on one of 100,000."""

import statistics
import time
from collections import Counter, defaultdict
from contextlib import closing

from sion.client import (
    USD,
    Accept,
    Atom,
    AtomClass,
    Claim,
    IssueClaim,
    OpenChallenge,
    PostBond,
    Reference,
    Rule,
    all_of,
    any_of,
    bond_atom,
    challenge_id,
)
from sion.ledger.transactions import BATCH_MAX, Transaction, sign_envelope
from tests.ledger.harness import PULSE_MS, Runner, account, genesis_of, keys

SIZES = (1000, 100_000)
INVOLVED = 100
ROUNDS = 9
ISSUER, JUDGE, READER = "dual issuer", "dual judge", "reader"
ADJUDICATOR = bond_atom(account(JUDGE), "judge", AtomClass.ADJUDICATOR)
FAR = 500_000


class Population:
    """Half of its claims are live and reserved. The rest are long over, on the bonds to slash."""

    def __init__(self, folder, size):
        balances = dict.fromkeys((ISSUER, JUDGE, READER), 10**9 * USD)
        self.runner, self.now = Runner(folder, genesis_of(balances)), 0
        self.run(JUDGE, [PostBond("judge", 10**6 * USD, AtomClass.ADJUDICATOR)])
        labels = ["standing", *(f"doomed-{number}" for number in range(ROUNDS))]
        self.run(ISSUER, [PostBond(label, 10**6 * USD) for label in labels])
        self.rely_on(self.issue("standing", size // 2, FAR), FAR)
        for label in labels[1:]:
            self.issue(label, size // 2 // ROUNDS, valid_for=1)
        self.now += 2

    def close(self):
        self.runner.close()

    def issue(self, label, count, valid_for):
        bond = Atom(bond_atom(account(ISSUER), label))
        return self.issue_on([bond] * count, valid_for)

    def issue_on(self, formulas, valid_for):
        claims = [
            Claim(
                account(ISSUER),
                "note/v1",
                f"{self.runner.chain.head.height} {number}",
                b"",
                formula,
                valid_for,
                adjudicator=ADJUDICATOR,
            )
            for number, formula in enumerate(formulas)
        ]
        self.run(ISSUER, list(map(IssueClaim.of, claims)))
        return [claim.id for claim in claims]

    def rely_on(self, claims, pulses):
        self.run(READER, [Accept(claim, USD, self.now + pulses) for claim in claims])

    def run(self, name, operations):
        """Returns the seconds that executing took, without signatures or fsync, and the events."""
        chain = self.runner.chain
        transactions = [Transaction(account(name), each, self.now, USD) for each in operations]
        envelopes = [
            sign_envelope(chain.domains, keys(name), transactions[start : start + BATCH_MAX])[0]
            for start in range(0, len(transactions), BATCH_MAX)
        ]
        admitted = self.runner.admission.admit(envelopes)
        started = time.perf_counter()
        block = chain.execute(admitted, self.now * PULSE_MS)
        seconds = time.perf_counter() - started
        chain.commit(block)
        assert block.built.successes == block.header.transactions >= len(operations)
        entries = chain.history.entries(block.header, 0, 1)
        return seconds, Counter(event.kind for event in entries[0].result.events)

    def decide(self, _):
        beneath = [Reference(each) for each in self.issue("standing", INVOLVED, FAR)]
        pairs = (all_of(*beneath[start : start + 2]) for start in range(0, INVOLVED, 2))
        (top,) = self.issue_on([any_of(*pairs)], FAR)
        seconds, events = self.run(READER, [Accept(top, USD, FAR)])
        assert events == {"reservation.made": 1}
        return seconds

    def slash(self, number):
        label = f"doomed-{number}"
        claims = self.issue(label, INVOLVED, FAR)
        self.rely_on(claims, FAR // 2)
        challenged = claims[0], bond_atom(account(ISSUER), label)
        self.run(READER, [OpenChallenge(*challenged, bytes(32), USD)])
        ruling = Rule(challenge_id(*challenged, account(READER), bytes(32)), upheld=True)
        seconds, events = self.run(JUDGE, [ruling])
        assert events["claim.falsified"] == events["reservation.compensated"] == INVOLVED
        return seconds

    def expire(self, _):
        self.rely_on(self.issue("standing", INVOLVED, FAR), 1)
        self.now += 2
        seconds, events = self.run(READER, [])
        assert events == {"reservation.released": INVOLVED}
        return seconds


def test_claims_scale(report, tmp_path):
    with (
        closing(Population(tmp_path / "small", SIZES[0])) as small,
        closing(Population(tmp_path / "large", SIZES[1])) as large,
    ):
        for work in (Population.decide, Population.slash, Population.expire):
            seconds = defaultdict(list)
            for number in range(ROUNDS):
                for size, population in zip(SIZES, (small, large), strict=True):
                    seconds[size].append(work(population, number))
            times = (
                f"{1000 * statistics.median(seconds[size]):.2f} ms at {size:,}" for size in SIZES
            )
            report.note("claims_scale", f"{work.__name__} {INVOLVED} claims: {', '.join(times)}")
