import struct
from random import Random

import pytest

from sion.crypto import merkle
from sion.ledger.assurance.formulas import And, Atom, Or, Reference, all_of, any_of
from sion.ledger.claims import IndexClaim, IndexEntry, IssueClaim, PayloadKind, index_id
from sion.ledger.fields import InvalidOperation
from sion.ledger.refusals import Refusal
from tests.ledger.harness import account
from tests.ledger.market import AUDITOR, ISSUER, NOWHERE, SIG, TEE


def body(
    schema=b"note/v1",
    detection=1000,
    valid_for=10,
    period=0,
    adjudicator=b"\0",
    formula=b"t",
    subject=b"",
    kind=0,
    payload=b"",
):
    """Packed by hand, since `Claim` refuses to write a body that is past a limit."""
    numbers = struct.pack("<HII", detection, valid_for, period)
    statement = struct.pack("<H", len(subject)) + subject + bytes([kind]) + payload
    return bytes([len(schema)]) + schema + numbers + adjudicator + formula + statement


def issue(ledger, **fields):
    return ledger.run("alice", IssueClaim(body(**fields))).refusal


@pytest.mark.parametrize(
    ("field", "within", "past", "refusal"),
    [
        ("schema", b"s", b"", Refusal.BAD_SCHEMA),
        ("schema", "é".encode() * 64, "é".encode() * 64 + b"s", Refusal.BAD_SCHEMA),
        ("schema", b"receipts/v1", b"receipt.other/v1", Refusal.RESERVED_SCHEMA),
        ("subject", b"s" * 512, b"s" * 513, Refusal.SUBJECT_TOO_LONG),
        ("subject", "☕".encode(), "☕".encode()[:2], Refusal.MALFORMED_CLAIM),
        ("payload", bytes(65_536), bytes(65_537), Refusal.PAYLOAD_TOO_LARGE),
        ("kind", 1, 3, Refusal.MALFORMED_CLAIM),
        ("detection", 1000, 1001, Refusal.BAD_DETECTION),
        ("valid_for", 1, 0, Refusal.BAD_VALIDITY),
        ("valid_for", 1_000_000, 1_000_001, Refusal.BAD_VALIDITY),
        ("period", 10**9, 10**9 + 1, Refusal.BAD_CHALLENGE_PERIOD),
        ("adjudicator", b"\0", b"\2" + NOWHERE, Refusal.MALFORMED_CLAIM),
        ("formula", b"&\xff" + b"t" * 255, b"&\xff&\1" + b"t" * 255, Refusal.FORMULA_TOO_LARGE),
        ("formula", b"&\1|\1" * 16 + b"t", b"|\1" * 33 + b"t", Refusal.FORMULA_TOO_DEEP),
        ("formula", b"t", b"|\1" * 100_000 + b"t", Refusal.FORMULA_TOO_DEEP),
        ("formula", b"t", b"f", Refusal.FORMULA_FALSE),
        ("formula", b"|\2tf", b"&\2tf", Refusal.FORMULA_FALSE),
        ("formula", b"&\1t", b"&\0", Refusal.MALFORMED_CLAIM),
    ],
    ids=lambda value: value.label if isinstance(value, Refusal) else str(value)[:12],
)
def test_a_body_just_within_a_limit_passes_and_one_past_it_fails(
    ledger, field, within, past, refusal
):
    assert issue(ledger, **{field: past}) == refusal
    assert issue(ledger, **{field: within}) is None


def test_the_first_fault_in_reading_a_body_wins_over_its_figures(ledger):
    assert issue(ledger, detection=1001, adjudicator=b"\2" + NOWHERE) == Refusal.MALFORMED_CLAIM
    assert issue(ledger, detection=1001, formula=b"&\xff&\xff?") == Refusal.FORMULA_TOO_LARGE


def test_a_commitment_is_one_digest(ledger):
    refusals = [issue(ledger, kind=2, payload=bytes(size)) for size in (31, 32, 33)]
    assert refusals == [Refusal.MALFORMED_CLAIM, None, Refusal.MALFORMED_CLAIM]


def test_a_damaged_body_fails_or_is_stored_as_it_came(market):
    claim, bond = market.backed(5)
    whole = market.draft(all_of(SIG, any_of(bond, claim)), payload=b"data").encode_body()
    random, bodies = Random(1), {whole[:size] for size in range(len(whole))}
    for at in range(len(whole)):
        for byte in (0, 255, whole[at] ^ 1, random.choice(b"tfac&|")):
            bodies.add(whole[:at] + bytes([byte]) + whole[at + 1 :])
    operations = [IssueClaim(each) for each in sorted(bodies)]
    batches = [market.sign(ISSUER, *operations[at::8]) for at in range(8)]
    market.execute(batches, 0)
    results = market.last_block()
    assert len(results) == len(bodies)
    assert len({result.outcome.refusal for result in results}) > 7
    for result in filter(lambda each: each.ok, results):
        stored = market.view.claim(result.events[0].claim, 0).claim
        assert stored.encode_body() == result.transaction.operation.body


def test_a_claim_is_active_then_expired_and_joins_the_claims_log(market):
    market.now = 7
    claim = market.issue(SIG, payload=b"secret", payload_kind=PayloadKind.ENCRYPTED)
    assert market.chain.head.claims_root == merkle.root([claim.id])
    info = market.view.claim(claim.id, 1007)
    assert (info.status, info.claim.payload, info.claim.id) == ("Active", b"secret", claim.id)
    assert (info.state.valid_until, info.state.challenge_until) == (1007, 1107)
    assert market.view.claim(claim.id, 1008).status == "Expired"


def test_the_same_body_is_one_claim_for_each_issuer(ledger):
    assert ledger.run("bob", IssueClaim(body())).ok
    assert issue(ledger) is None
    ledger.now = 100
    assert issue(ledger) == Refusal.DUPLICATE_CLAIM
    assert ledger.chain.head.claims == 0


def test_a_claim_names_known_atoms_its_issuers_bonds_and_an_adjudicators_bond(market):
    theirs = market.bond(5, owner=AUDITOR)
    assert market.try_issue(Atom(NOWHERE)) == Refusal.UNKNOWN_ATOM
    assert market.try_issue(any_of(SIG, theirs)) == Refusal.FOREIGN_BOND
    for adjudicator in (NOWHERE, theirs.id, TEE.id):
        assert market.try_issue(SIG, adjudicator=adjudicator) == Refusal.UNKNOWN_ADJUDICATOR
    assert market.try_issue(any_of(TEE, market.issue(theirs, AUDITOR))) is None


def test_a_reference_is_to_an_active_claim_in_the_state(market):
    false, bond = market.backed(5)
    market.uphold(false, bond)
    market.register("agent")
    receipt, brief = Reference(market.pay("agent", 1).detail), market.issue(SIG, valid_for=1)
    market.now = 1
    assert market.try_issue(brief) is None
    market.now = 2
    assert market.try_issue(any_of(SIG, brief)) == Refusal.CLAIM_EXPIRED
    assert market.try_issue(false) == Refusal.CLAIM_FALSIFIED
    for unknown in (receipt, Reference(bond.id)):
        assert market.try_issue(unknown) == Refusal.UNKNOWN_CLAIM


def test_a_chain_of_references_is_at_most_sixteen_long(market):
    claim = first = market.issue(True, "alice")
    for _ in range(16):
        claim = market.issue(claim, "alice")
    assert market.try_issue(Or((first, claim))) == Refusal.REFERENCES_TOO_DEEP


def test_the_claims_beneath_one_have_at_most_16384_nodes(market):
    full = [market.draft(And((True,) * 255), "alice") for _ in range(64)]
    market.must_all("alice", list(map(IssueClaim.of, full)))
    references = tuple(Reference(each.id) for each in full)
    assert market.try_issue(Or(references * 2)) is None
    assert market.try_issue(Or((*references, market.issue(True)))) == Refusal.RESTS_ON_TOO_MUCH


def test_an_index_key_moves_only_to_its_owners_later_active_claims(market):
    def index(claim, owner=ISSUER):
        return market.refusal(owner, IndexClaim("skill:sum", claim.id))

    first, second, brief = market.issue(SIG), market.issue(SIG), market.issue(SIG, valid_for=1)
    assert index(first, "bob") == Refusal.NOT_THE_ISSUER
    assert index(Reference(NOWHERE)) == Refusal.UNKNOWN_CLAIM
    assert index(first) is index(second) is None
    assert index(first) == index(second) == Refusal.INDEX_NOT_LATER
    market.now = 2
    assert index(brief) == Refusal.CLAIM_EXPIRED
    assert index(market.issue(True, "bob"), "bob") is None
    assert market.view.load(IndexEntry, index_id(account(ISSUER), "skill:sum")).claim == second.id


def test_an_index_key_is_1_to_64_visible_ascii_bytes(market):
    claim = market.issue(SIG)
    for key in ("!", "~" * 64):
        market.must(ISSUER, IndexClaim(key, claim.id))
    for key in ("", "~" * 65, "a b", "\x7f", "é"):
        with pytest.raises(InvalidOperation, match="visible ASCII"):
            IndexClaim(key, claim.id)
