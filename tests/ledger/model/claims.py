"""Reading a claim's body, issuing it and indexing it."""

from io import BytesIO

from sion.ledger.assurance.formulas import And, Atom, Formula, Or, Reference
from sion.ledger.claims import Claim, IndexClaim, IssueClaim, PayloadKind
from sion.ledger.refusals import Refusal
from tests.ledger.model import bonds
from tests.ledger.model.algebra import PREMISES, holds, named, nodes
from tests.ledger.model.ids import digest
from tests.ledger.model.records import Issued
from tests.ledger.model.world import Call, Refused, World, require


class Body(BytesIO):
    announced_nodes = 1

    def take(self, count: int) -> bytes:
        data = self.read(count)
        require(len(data) == count, Refusal.MALFORMED_CLAIM)
        return data

    def number(self, width: int, most: int = 2**32) -> int:
        number = int.from_bytes(self.take(width), "little")
        require(number <= most, Refusal.MALFORMED_CLAIM)
        return number

    def text(self, width: int) -> str:
        try:
            return self.take(self.number(width)).decode()
        except UnicodeError:
            raise Refused(Refusal.MALFORMED_CLAIM) from None

    def formula(self, groups_around: int = 0) -> Formula:
        tag = self.take(1)
        if tag in b"tf":
            return tag == b"t"
        if tag in b"ac":
            return (Atom if tag == b"a" else Reference)(self.take(32))
        count = self.number(1)
        require(tag in b"&|" and count, Refusal.MALFORMED_CLAIM)
        require(groups_around < 32, Refusal.FORMULA_TOO_DEEP)
        self.announced_nodes += count
        require(self.announced_nodes <= 256, Refusal.FORMULA_TOO_LARGE)
        parts = tuple(self.formula(groups_around + 1) for _ in range(count))
        return (And if tag == b"&" else Or)(parts)


def read_claim(issuer: bytes, encoded: bytes) -> Claim:
    body = Body(encoded)
    schema, detection = body.text(1), body.number(2)
    valid_for, period = body.number(4), body.number(4)
    adjudicator = body.take(32) if body.number(1, most=1) else None
    formula = body.formula()
    subject, kind, payload = body.text(2), PayloadKind(body.number(1, most=2)), body.read()
    require(1 <= len(schema.encode()) <= 128, Refusal.BAD_SCHEMA)
    require(len(subject.encode()) <= 512, Refusal.SUBJECT_TOO_LONG)
    require(len(payload) <= 65_536, Refusal.PAYLOAD_TOO_LARGE)
    require(detection <= 1000, Refusal.BAD_DETECTION)
    require(1 <= valid_for <= 1_000_000, Refusal.BAD_VALIDITY)
    require(period <= 10**9, Refusal.BAD_CHALLENGE_PERIOD)
    require(kind != PayloadKind.COMMITMENT or len(payload) == 32, Refusal.MALFORMED_CLAIM)
    require(holds(formula, lambda _: True), Refusal.FORMULA_FALSE)
    terms = valid_for, kind, adjudicator, detection, period
    return Claim(issuer, schema, subject, payload, formula, *terms)


def issue(world: World, call: Call, operation: IssueClaim) -> bytes:
    claim = read_claim(call.sender, operation.body)
    require(not claim.schema.startswith("receipt."), Refusal.RESERVED_SCHEMA)
    atoms, references = named(claim.formula, Atom), named(claim.formula, Reference)
    for atom in atoms:
        require(atom in PREMISES or atom in world.bonds, Refusal.UNKNOWN_ATOM)
        require(atom in PREMISES or world.bonds[atom].owner == call.sender, Refusal.FOREIGN_BOND)
    if claim.adjudicator:
        judge = bonds.adjudicator(world, claim.adjudicator).owner
        require(judge != call.sender, Refusal.OWN_ADJUDICATOR)
    for reference in references:
        active(world, reference)
    identifier = digest("claim", call.sender, operation.body)
    issued = Issued(identifier, claim, operation.body, call.dual, world.now, atoms, references)
    require(chain_length(world, issued) <= 16, Refusal.REFERENCES_TOO_DEEP)
    beneath = reached(world, issued, lambda each: each.active(world.now))
    size = sum(len(nodes(world.claims[each].claim.formula)) for each in beneath)
    require(size <= 16_384, Refusal.RESTS_ON_TOO_MUCH)
    require(identifier not in world.claims, Refusal.DUPLICATE_CLAIM)
    world.claims[identifier] = issued
    return identifier


def index(world: World, call: Call, operation: IndexClaim) -> None:
    require(active(world, operation.claim).claim.issuer == call.sender, Refusal.NOT_THE_ISSUER)
    if earlier := world.index.get((call.sender, operation.key)):
        order = list(world.claims)
        require(order.index(operation.claim) > order.index(earlier), Refusal.INDEX_NOT_LATER)
    world.index[call.sender, operation.key] = operation.claim


def known(world: World, identifier: bytes) -> Issued:
    require(identifier in world.claims, Refusal.UNKNOWN_CLAIM)
    return world.claims[identifier]


def active(world: World, identifier: bytes) -> Issued:
    issued = known(world, identifier)
    require(issued.falsified_at is None, Refusal.CLAIM_FALSIFIED)
    require(world.now <= issued.valid_until, Refusal.CLAIM_EXPIRED)
    return issued


def chain_length(world: World, issued: Issued) -> int:
    return max((1 + chain_length(world, world.claims[x]) for x in issued.references), default=0)


def reached(world: World, issued: Issued, passable) -> set[bytes]:
    """The claims beneath one, by way of those that are passable."""
    below = filter(passable, map(world.claims.get, issued.references))
    return {each for other in below for each in (other.id, *reached(world, other, passable))}
