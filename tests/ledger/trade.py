"""Seeded traffic in bonds, claims, tasks, logs and deals, among the agents of `traffic`."""

import struct
from math import inf

from msgspec.structs import replace

from sion.crypto import merkle
from sion.ledger.assurance.formulas import And, Atom, AtomClass, Formula, Or, Reference
from sion.ledger.assurance.policies import Policy
from sion.ledger.bonds import BOND_CLASSES, PostBond, WithdrawBond
from sion.ledger.challenges import OpenChallenge, Rule
from sion.ledger.claims import Claim, IndexClaim, IssueClaim, PayloadKind
from sion.ledger.deals import (
    AcceptDeal,
    CloseDeal,
    DealTerms,
    LeafProof,
    PostDeal,
    ProveStorage,
    RoundProof,
    SettleDeal,
)
from sion.ledger.fields import PULSE_MAX
from sion.ledger.logs import CommitLog, OpenLog
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.reservations import Accept, Release
from sion.ledger.schedule import ProcessDue
from sion.ledger.tasks import Acceptance, CancelTask, PostTask, SettleTask
from sion.ledger.transactions import Transaction
from tests.ledger.harness import account
from tests.ledger.model import Model
from tests.ledger.model.algebra import PREMISES, Appraisal, nodes, signature
from tests.ledger.model.deals import challenged
from tests.ledger.model.ids import bond_id, digest
from tests.ledger.model.records import Issued
from tests.ledger.model.tasks import result_formula
from tests.ledger.traffic import TRADERS, Intent, Traffic

NOWHERE, OUTPUT = b"?" * 32, b"o" * 32
UNFOLDED_MAX = 40
"""Nothing refers to a claim with more nodes, since the model unfolds it."""
DATA = [b"leaf %d" % number for number in range(200)]


def packed(claim: Claim) -> bytes:
    """A claim's body, whatever limits it is past."""

    def node(each: Formula) -> bytes:
        if isinstance(each, And | Or):
            return (b"&" if isinstance(each, And) else b"|") + bytes([len(each.parts)])
        if isinstance(each, bool):
            return b"t" if each else b"f"
        return (b"a" if isinstance(each, Atom) else b"c") + each.id

    schema, subject, judge = claim.schema.encode(), claim.subject.encode(), claim.adjudicator
    numbers = claim.detection_permille, claim.valid_for, claim.challenge_period, bool(judge)
    terms = bytes([len(schema)]) + schema + struct.pack("<HII?", *numbers) + (judge or b"")
    statement = struct.pack("<H", len(subject)) + subject + bytes([claim.payload_kind])
    return terms + b"".join(map(node, nodes(claim.formula))) + statement + claim.payload


def nested(depth: int) -> Formula:
    return Or((nested(depth - 1),)) if depth else True


PAST_LIMITS = [
    {"schema": ""},
    {"schema": "receipt.agent.payment/v1"},
    {"subject": "é" * 257},
    {"payload": bytes(65_537)},
    {"payload_kind": PayloadKind.COMMITMENT},
    {"detection_permille": 1001},
    {"valid_for": 0},
    {"challenge_period": 10**9 + 1},
    {"formula": And((Or((True,) * 255),))},
    {"formula": nested(33)},
    {"formula": And((True, False))},
    {"formula": Atom(NOWHERE)},
    {"adjudicator": NOWHERE},
]


class Trade(Traffic):
    """A choice gives None when there is nothing yet for it to work on."""

    DRAWS = (4, 10, 20)

    def __init__(self, seed: int, model: Model, emphasis: str) -> None:
        super().__init__(seed, model)
        self.emphasis, self.blocks = emphasis, 0
        self.traders = list(map(account, TRADERS))
        self.judges, self.workers = self.traders[:2], self.traders[2:]
        self.shops += self.workers[:2]
        subjects = {
            "agents": self.weights,
            "claims": {
                self.post_bond: 9,
                self.withdraw: 8,
                self.issue: 22,
                self.bad_claim: 6,
                self.index: 4,
                self.accept: 26,
                self.release: 4,
                self.challenge: 7,
                self.rule: 9,
            },
            "tasks": {self.post_task: 20, self.work: 75, self.cancel: 5},
            "storage": {
                self.open_log: 4,
                self.commit: 14,
                self.post_deal: 12,
                self.accept_deal: 14,
                self.prove: 28,
                self.settle_deal: 8,
                self.close_deal: 14,
            },
            "evidence": {
                self.register: 6,
                self.fee_money: 10,
                self.spawn: 8,
                self.invoice: 20,
                self.pay: 40,
                self.post_task: 10,
            },
        }
        self.weights = dict.fromkeys((each for them in subjects.values() for each in them), 0)
        for subject, weights in subjects.items():
            for choice, weight in weights.items():
                self.weights[choice] += weight * (8 if subject == emphasis else 1)

    def pause(self) -> int:
        long = self.pick(30, 300, 10_000, 100_000)
        return long if self.chance(0.015) else self.pick(0, 0, 1, 1, 3, 5)

    def block(self) -> list[bytes]:
        envelopes = super().block()
        if not self.world.bonds:
            envelopes += self.opening()
        if self.courts() and self.chance(0.08 if self.emphasis == "claims" else 0.015):
            envelopes += self.dispute()
        self.blocks += 1
        if self.emphasis == "storage" and self.blocks == 100:  # where other claims are few
            envelopes += self.tower(), self.heap()
        return envelopes

    def intent(self) -> Intent:
        return (self.anyone(), ProcessDue(NOWHERE)) if self.chance(0.002) else super().intent()

    # Batches that chance would take too long to put together

    def batch_of(self, sender: bytes, operations: list) -> bytes:
        signer = self.keys_for(sender)
        transactions = [
            Transaction(sender, each, self.now, USD, nonce=self.random.randbytes(16))
            for each in operations
        ]
        return self.batch(signer, transactions)

    def opening(self) -> list[bytes]:
        court = [PostBond("court", 2000 * USD, AtomClass.ADJUDICATOR)]
        tools = [PostBond(each, 1 + self.up_to(400 * USD)) for each in ("a", "b", "task-worker")]
        return [self.batch_of(x, court if x in self.judges else tools) for x in self.traders]

    def dispute(self) -> list[bytes]:
        """New bonds under claims that share them, relied on and challenged. Rulings come later."""
        owner, customer, court = self.pick(*self.workers), self.pick(*self.people), self.courts()[0]
        scale = self.pick(40, 50 * USD)
        posts = [PostBond(self.random.randbytes(4).hex(), scale + self.up_to(scale)) for _ in "ab"]
        atoms = [Atom(bond_id(owner, each.label, each.atom_class)) for each in posts]
        leaves, issues, reliance, period = [*atoms], [], [], self.pick(0, 300, 300)
        for valid_for in (1, self.pick(2, 9), 9, 9):
            parts = tuple(self.pick(*leaves) for _ in range(2)) if issues else tuple(atoms)
            claim = Claim(owner, "note/v1", "", b"", self.pick(And, Or, Or)(parts), valid_for)
            claim = replace(claim, adjudicator=court, challenge_period=period)
            issues.append(IssueClaim(packed(claim)))
            leaves.append(Reference(digest("claim", owner, packed(claim))))
            value, until = 1 + self.up_to(scale // 8), self.later(3, 500, 500)
            reliance.append(Accept(leaves[-1].id, value, until, self.policy(), b""))
        reliance += [OpenChallenge(leaves[2].id, each.id, NOWHERE, 7) for each in atoms]
        return [self.batch_of(owner, posts + issues), self.batch_of(customer, reliance)]

    def tower(self) -> bytes:
        """Each claim refers to the one before, until the chain is too long."""
        issuer, formula, bodies = self.people[0], True, []
        for _ in range(18):
            bodies.append(packed(Claim(issuer, "tower", str(self.now), b"", formula, 1)))
            formula = Reference(digest("claim", issuer, bodies[-1]))
        return self.batch_of(issuer, list(map(IssueClaim, bodies)))

    def heap(self) -> bytes:
        """Claims that have as many nodes as one may rest on, and then one more."""
        issuer, formulas = self.people[0], [And((True,) * 255)] * 64 + [True]
        claims = [Claim(issuer, "heap", str(at), b"", each, 1) for at, each in enumerate(formulas)]
        references = tuple(Reference(digest("claim", issuer, packed(each))) for each in claims)
        claims += [replace(claims[0], formula=Or(references[:count])) for count in (64, 65)]
        return self.batch_of(issuer, [IssueClaim(packed(each)) for each in claims])

    # Who and what

    def sometimes(self, usual, *unusual):
        return self.pick(*unusual) if self.chance(0.12) else usual

    def one_of(self, records: dict, wanted) -> tuple:
        """An id and its record, mostly a recent one that is wanted."""
        items = list(records.items())
        fitting = [each for each in items[-40:] if wanted(each[1])]
        if not fitting and self.chance(0.7):
            return None, None
        pool = fitting if fitting and self.chance(0.88) else items
        identifier, record = self.pick(*pool) if pool else (None, None)
        return NOWHERE if self.chance(0.05) else identifier, record

    def trader(self) -> bytes:
        return self.sometimes(self.pick(*self.workers), *self.judges, self.anyone())

    def customer(self) -> bytes:
        agent = self.agent()
        return agent.account if agent and self.chance(0.2) else self.pick(*self.people)

    def bonds_of(self, owner: bytes) -> list[bytes]:
        bonds = self.world.bonds.items()
        return [
            x for x, bond in bonds if bond.owner == owner and self.rarely(not bond.broken, True)
        ]

    def courts(self) -> list[bytes]:
        """The oldest unbroken ones first."""
        bonds = self.world.bonds.items()
        courts = [x for x, bond in bonds if bond.atom_class == AtomClass.ADJUDICATOR]
        return sorted(courts, key=lambda each: self.world.bonds[each].broken)

    def court(self) -> bytes | None:
        courts = self.courts() or [None]
        return self.sometimes(self.pick(*courts[:2]), None, self.pick(*courts))

    def small(self, issued: Issued) -> bool:
        if issued.claim.schema == "heap":
            return False
        return len(nodes(Appraisal(self.world, issued, Policy()).unfolded)) <= UNFOLDED_MAX

    def claim(self, wanted=lambda issued: True) -> tuple:
        usual = {x: each for x, each in self.world.claims.items() if each.claim.schema != "heap"}
        return self.one_of(usual, lambda each: each.active(self.now) and wanted(each))

    def policy(self) -> Policy:
        def atoms(probability: float) -> tuple[bytes, ...]:
            pool = (*self.world.bonds, *PREMISES) if self.chance(probability) else ()
            return tuple(sorted(each for each in pool if self.chance(0.2)))[:64]

        kappa = self.rarely(self.pick((2, 1), (2, 1), (1, 1), (3, 2), (7, 3)), (10**9, 1))
        classes = self.rarely(Policy().trusted_classes, (), tuple(AtomClass)[:6])
        courts = self.sometimes(None, tuple(sorted(self.courts()[:1])))
        return Policy(kappa, classes, atoms(0.08), atoms(0.1), atoms(0.08), courts)

    def payer(self) -> tuple[bytes, bytes | None, int]:
        """A sender, the agent whose budget it spends if any, and the most that it should."""
        agent = self.agent(lambda each: each.has_standing and each.remaining)
        if agent and self.chance(0.4):
            most = min(agent.remaining, agent.tokens_at(self.now), agent.caveats.max_per_payment)
            return agent.account, agent.id, min(most, 20 * USD)
        return self.pick(*self.people), None, self.rarely(20 * USD, 20, 10**17)

    def later(self, *pulses: int) -> int:
        return self.rarely(self.now + self.pick(*pulses), self.now, PULSE_MAX)

    # Evidence

    def register(self) -> Intent:
        backer, operation = super().register()
        if self.courts() and self.chance(0.7):
            policy = replace(
                self.policy(), adjudicators=tuple(sorted(self.courts()[: self.pick(1, 2)]))
            )
            terms = {"evidence_above": self.up_to(USD), "evidence_policy": policy}
            operation = replace(operation, caveats=replace(operation.caveats, **terms))
        return backer, operation

    def child(self, parent):
        child, policy = super().child(parent), parent.caveats.evidence_policy
        if policy is None or self.chance(0.1):
            return child
        policy = self.sometimes(policy, replace(policy, kappa=(5, 1)))
        terms = {"evidence_above": self.up_to(parent.caveats.evidence_above)}
        return replace(child, caveats=replace(child.caveats, evidence_policy=policy, **terms))

    def evidence_for(self, payee: bytes | None) -> bytes | None:
        return self.claim(lambda each: payee and payee.hex() in each.claim.subject.lower())[0]

    def pay(self) -> Intent:
        sender, payment = super().pay()
        policy = self.world.agents[payment.agent].caveats.evidence_policy
        if policy and (issued := self.world.claims.get(self.evidence_for(payment.payee))):
            edge = self.value_near(Appraisal(self.world, issued, policy).effective(), policy)
            payment = replace(payment, evidence=issued.id, amount=min(payment.amount, edge))
        return sender, payment

    def invoice(self) -> Intent:
        issuer = self.trader()
        subject = " ".join(each.hex() for each in self.shops if self.chance(0.7))
        claim = replace(self.draft(issuer), subject=self.sometimes(subject, subject.upper()))
        slips = {"formula": signature(True)}, {"adjudicator": None}, {"detection_permille": 0}
        claim = replace(claim, **self.pick(*slips, *[{}] * 6))
        return issuer, IssueClaim(packed(claim))

    # Bonds and claims

    def post_bond(self) -> Intent:
        owner = self.trader()
        scale = 10**16 if owner == self.workers[-1] and self.chance(0.3) else 200 * USD
        amount = 1 + self.up_to(self.sometimes(scale, 20))
        label = self.rarely(self.pick(*"abcdefgh", "task-worker", "court"), "charter:x")
        atom_class = self.sometimes(BOND_CLASSES[2 * (label == "court")], *BOND_CLASSES)
        return owner, PostBond(label, amount, atom_class)

    def withdraw(self) -> Intent | None:
        def unlocked(bond) -> bool:
            atom = self.world.bond_named(bond.owner, bond.label)
            return bond.unslashed and (self.world.locked_until(atom) or 0) < self.now

        wanted = self.pick(unlocked, unlocked, lambda bond: bond.noticed, lambda bond: True)
        atom, bond = self.one_of(self.world.bonds, wanted)
        if bond:
            free = max(0, bond.unslashed - self.world.reserved(atom))
            amount = self.sometimes(bond.noticed or free // 8, free, free + 1)
            return bond.owner, WithdrawBond(bond.label, max(1, amount))
        return None

    def formula(self, issuer: bytes, depth: int) -> Formula:
        if depth and self.chance(0.7):
            parts = (self.formula(issuer, depth - 1) for _ in range(self.pick(2, 2, 3)))
            return self.pick(And, Or, Or)(tuple(parts))
        if self.chance(0.3):
            identifier, issued = self.claim()
            if issued and self.small(issued):
                return Reference(identifier)
        bond = Atom(self.pick(*(self.bonds_of(issuer) or PREMISES)))
        return self.rarely(bond, True, False, Atom(self.pick(*PREMISES)), signature(True))

    def draft(self, issuer: bytes) -> Claim:
        formula = self.formula(issuer, self.pick(0, 1, 1, 2))
        foreign = Atom(self.pick(NOWHERE, *self.world.bonds))
        return Claim(
            issuer,
            "note/v1",
            self.text(),
            self.random.randbytes(4),
            self.sometimes(And((signature(True), formula)), formula, signature(False), foreign),
            valid_for=self.pick(2, 15, 60, 60, 10**6),
            adjudicator=self.court(),
            detection_permille=self.sometimes(self.pick(1000, 900), 0, 333),
            challenge_period=self.rarely(self.pick(0, 10, 100), 10**9),
        )

    def issue(self) -> Intent:
        issuer = self.trader()
        return issuer, IssueClaim(packed(self.draft(issuer)))

    def bad_claim(self) -> Intent:
        _, issued = self.claim()
        if issued and self.chance(0.15):
            return issued.claim.issuer, IssueClaim(self.pick(issued.body, issued.body[:20]))
        issuer = self.pick(*self.people)
        claim = replace(Claim(issuer, "note/v1", "", b"", True, 1), **self.pick(*PAST_LIMITS))
        return issuer, IssueClaim(packed(claim))

    def index(self) -> Intent | None:
        indexed = set(self.world.index.values()) if self.chance(0.3) else self.world.claims
        identifier, issued = self.claim(lambda each: each.id in indexed)
        issuer = issued and self.sometimes(issued.claim.issuer, self.trader())
        return issued and (issuer, IndexClaim(self.pick("skill:a", "rental:a"), identifier))

    # Relying and challenging

    def value_near(self, backing: float, policy: Policy) -> int:
        """Often the most that so much backing carries, or just more."""
        most = AMOUNT_MAX if backing == inf else backing * policy.kappa[1] // policy.kappa[0]
        return min(AMOUNT_MAX, max(1, self.pick(most, most + 1, *[self.up_to(most // 2)] * 4)))

    def accept(self) -> Intent | None:
        identifier, issued = self.claim()
        if not issued:
            return None
        policy = self.policy()
        appraisal = Appraisal(self.world, issued, policy)
        limits = appraisal.effective(), appraisal.capacity(appraisal.unfolded)
        value = self.value_near(self.sometimes(min(limits), *limits), policy)
        nonce = self.pick(b"", self.random.randbytes(16))
        return self.customer(), Accept(identifier, value, self.later(1, 20, 500), policy, nonce)

    def release(self) -> Intent | None:
        identifier, reservation = self.one_of(self.world.reservations, lambda each: each.live)
        consumer = reservation and self.sometimes(reservation.consumer, self.customer())
        return reservation and (consumer, Release(identifier))

    def challenge(self) -> Intent | None:
        relied_on = {each.claim for each in self.world.live_reservations()}
        identifier, issued = self.claim(self.pick(lambda x: x.id in relied_on, lambda x: x.atoms))
        if not issued:
            return None
        direct = [each for each in issued.atoms if each in self.world.bonds] or [NOWHERE]
        atom = self.sometimes(self.pick(*direct), *issued.atoms, *self.courts(), NOWHERE)
        earlier = list(self.world.challenges.values())
        if earlier and self.chance(0.1):
            last = earlier[-1]
            return last.challenger, OpenChallenge(last.claim, last.atom, last.evidence, 0)
        deposit = self.rarely(self.up_to(USD // 2), 0, AMOUNT_MAX)
        return self.customer(), OpenChallenge(identifier, atom, self.random.randbytes(32), deposit)

    def rule(self) -> Intent | None:
        identifier, challenge = self.one_of(self.world.challenges, lambda x: x.status == "Open")
        if not challenge:
            return None
        judge = self.world.bonds[self.world.claims[challenge.claim].claim.adjudicator].owner
        return self.sometimes(judge, *self.judges), Rule(identifier, self.chance(0.75))

    # Tasks

    def post_task(self) -> Intent:
        poster, agent, most = self.payer()
        worker = self.sometimes(self.pick(None, self.trader(), *self.workers[:2]), *self.people)
        verifiers = tuple(sorted(x for x in self.workers if x != worker and self.chance(0.5)))
        required, issued = self.claim()
        policy = agent and self.world.agents[agent].caveats.evidence_policy
        acceptance = Acceptance(
            (required,) if issued and self.chance(0.15) and self.small(issued) else (),
            verifiers,
            tuple(each for each in verifiers if self.chance(0.3)),
            self.random.randint(0, len(verifiers)),
            self.pick(policy, policy, Policy()) if policy else self.pick(Policy(), self.policy()),
            self.rarely(self.court(), NOWHERE),
            reliance_pulses=self.pick(1, 10, 50),
        )
        amount = max(1, self.up_to(most))
        return poster, PostTask(NOWHERE, amount, self.later(4, 25, 50), worker, acceptance, agent)

    def work(self) -> Intent | None:
        """The next step of a task: an attestation, the result or the settlement."""
        identifier, task = self.one_of(
            self.world.tasks, lambda each: each.status == "Open" and self.now <= each.terms.deadline
        )
        if not task:
            return None
        acceptance = task.terms.acceptance
        said = [
            each for each in self.world.claims.values() if each.claim.payload[:32] == identifier
        ]
        attested = {x.claim.issuer: x.id for x in said if x.claim.schema == "task.attestation/v1"}
        results = [each for each in said if each.claim.schema == "task.result/v1"]
        if results and self.chance(0.8):
            result = results[-1]
            listed = [each for each in result.references if each not in acceptance.requires]
            listed = self.pick(*[listed] * 10, listed[1:], listed * 2, [result.id])
            worker = self.rarely(result.claim.issuer, self.trader())
            return worker, SettleTask(identifier, result.id, tuple(listed))
        if self.chance(0.04):
            return task.worker or self.trader(), SettleTask(identifier, self.claim()[0] or NOWHERE)

        awaited = [each for each in acceptance.verifiers if each not in attested]
        if awaited and self.chance(0.85):
            issuer, schema = self.rarely(self.pick(*awaited), self.trader()), "task.attestation/v1"
            bond = Atom(self.pick(*(self.bonds_of(issuer) or PREMISES)))
            formula = And((signature(self.is_dual(issuer)), bond))
        else:
            issuer, schema = task.worker or self.trader(), "task.result/v1"
            bond = self.world.bond_named(issuer, "task-worker") or next(iter(PREMISES))
            others = [claim for by, claim in attested.items() if by != issuer]
            formula = result_formula(self.is_dual(issuer), bond, others, acceptance.requires)
        terms = PayloadKind.PUBLIC, acceptance.adjudicator, 900, 50
        claim = Claim(issuer, schema, str(self.now), identifier + OUTPUT, formula, 60, *terms)
        slips = [
            {"payload": identifier + NOWHERE[:31]},
            {"payload_kind": PayloadKind.ENCRYPTED},
            {"formula": And(formula.parts[::-1])},
            {"adjudicator": None},
            {"detection_permille": 901},
            {"valid_for": 9, "challenge_period": 0},
        ]
        return issuer, IssueClaim(packed(replace(claim, **self.pick(*slips, *[{}] * 9))))

    def is_dual(self, sender: bytes) -> bool:
        return bool(self.keys_for(sender).public.hash_key)

    def cancel(self) -> Intent | None:
        identifier, task = self.one_of(self.world.tasks, lambda each: each.status == "Open")
        by = task and self.pick(task.poster, task.refund_to, task.worker or self.trader())
        return task and (by, CancelTask(identifier))

    # Logs and deals

    def open_log(self) -> Intent:
        writer, agent, _ = self.payer()
        return writer, OpenLog(agent, self.random.randbytes(32))

    def commit(self) -> Intent | None:
        identifier, log = self.one_of(self.world.logs, lambda each: not each.sealed)
        if not log:
            return None
        atoms = DATA[: max(0, log.size + self.pick(-1, 0, 1, 1, 2, 7))]
        tree = merkle.Tree(self.sometimes(atoms, [b"edited", *atoms[1:]]) if log.size else atoms)
        proof = tuple(tree.consistency_proof(min(log.size, tree.size)))
        proof = self.sometimes(proof, proof[1:], (*proof, NOWHERE))
        extras = self.pick(None, NOWHERE), self.pick(None, OUTPUT), self.chance(0.12)
        writer = self.sometimes(log.writer, self.customer())
        return writer, CommitLog(identifier, tree.size, tree.root, proof, *extras)

    def post_deal(self) -> Intent:
        client, agent, most = self.payer()
        provider = self.sometimes(self.pick(None, *self.people[:2], self.workers[0]), self.anyone())
        leaves, rounds = self.pick(1, 2, 11, 64), self.pick(1, 3, 7, 7)
        terms = DealTerms(
            *(merkle.root(DATA[:leaves]), leaves, max(1, self.up_to(most) // rounds), rounds),
            accept_by=self.later(2, 10, 30),
            round_length=self.pick(8, 8, 8, 16),
            challenges=self.pick(1, 2, 5),
            collateral=self.pick(1 + self.up_to(most), 1 + self.up_to(most), int(not provider)),
        )
        return client, PostDeal(terms, provider, agent, self.evidence_for(provider))

    def accept_deal(self) -> Intent | None:
        identifier, deal = self.one_of(
            self.world.deals,
            lambda each: each.status == "Open" and self.now <= each.terms.accept_by,
        )
        provider = deal and self.sometimes(deal.provider or self.customer(), self.customer())
        return deal and (provider, AcceptDeal(identifier))

    def running_deal(self) -> tuple:
        return self.one_of(self.world.deals, lambda each: each.status == "Active")

    def prove(self) -> Intent | None:
        def awaited(deal) -> bool:
            return deal.status == "Active" and deal.round_at(self.now) in deal.seeds

        identifier, deal = self.one_of(self.world.deals, awaited)
        # Some providers lose their data.
        if not (deal and deal.seeds) or deal.terms.price % 4 == 0:
            return None
        number, tree = max(deal.seeds), merkle.Tree(DATA[: deal.terms.leaves])
        leaves = [
            LeafProof(DATA[at], tuple(tree.inclusion_proof(at))) for at in challenged(deal, number)
        ]
        forged = [*leaves[:-1], replace(leaves[-1], leaf=b"forged")]
        leaves = self.sometimes(leaves, forged, leaves * 2, leaves[:1])
        proof = RoundProof(identifier, self.rarely(number, number + 1), tuple(leaves))
        return deal.provider, ProveStorage((proof,) * self.rarely(1, 2))

    def settle_deal(self) -> Intent | None:
        identifier, deal = self.running_deal()
        return deal and (deal.provider or deal.client, SettleDeal(identifier))

    def close_deal(self) -> Intent | None:
        identifier, deal = self.running_deal()
        by = deal and self.pick(deal.client, deal.refund_to, deal.provider or self.customer())
        return deal and (by, CloseDeal(identifier))
