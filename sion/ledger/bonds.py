"""Atoms, which are the assumptions that claims rest on, and the bonds that back some of them."""

from msgspec import Struct

from sion.ledger.assurance.formulas import AtomClass, atom_id
from sion.ledger.events import Event
from sion.ledger.fields import Amount, Id, InvalidOperation, Pulse, check_amount, check_name
from sion.ledger.money import USD
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

BOND_CLASSES = (AtomClass.ECONOMIC, AtomClass.INSTITUTIONAL, AtomClass.ADJUDICATOR)
LABEL_BYTES_MAX = 128
CHARTER_LABEL = "charter:"
"""Starts the label of the bond that registering an agent makes. The agent's id follows."""
NOTICE_PULSES = 10_000


class Premise(Record, frozen=True):
    """An atom without a bond. Genesis registers them."""

    kind = Kind.PREMISE
    atom_class: AtomClass
    label: str
    attack_cost: Amount | None = None

    @property
    def id(self) -> bytes:
        return atom_id(self.atom_class, self.label)


GENESIS_PREMISES = (
    Premise(AtomClass.CRYPTOGRAPHIC, "blake3"),
    Premise(AtomClass.CRYPTOGRAPHIC, "sha2-256"),
    Premise(AtomClass.CRYPTOGRAPHIC, "module-lattice"),
    Premise(AtomClass.SPECIFICATION, "specification"),
    Premise(AtomClass.HARDWARE, "tee:amd-sev-snp", 1000 * USD),
    Premise(AtomClass.HARDWARE, "tee:intel-tdx", 1000 * USD),
)


def bond_atom(owner: bytes, label: str, atom_class: AtomClass = AtomClass.ECONOMIC) -> bytes:
    return atom_id(atom_class, f"bond:{owner.hex()}:{label}")


class Bond(Record, frozen=True):
    """Money staked on an atom, stored under the atom's id."""

    kind = Kind.BOND
    owner: Id
    label: str
    atom_class: AtomClass = AtomClass.ECONOMIC
    amount: Amount = 0
    slashed: Amount = 0
    reserved: Amount = 0
    owed: Amount = 0
    """What live reservations would be paid out of it."""
    pool: Amount = 0
    """What is kept of a slashed bond, for them."""
    broken: bool = False
    locked_until: Pulse | None = None
    open_challenges: int = 0
    noticed: Amount = 0
    """What an adjudicator has said that it will withdraw."""
    notice_ends: Pulse | None = None

    @property
    def id(self) -> bytes:
        return bond_atom(self.owner, self.label, self.atom_class)

    @property
    def unslashed(self) -> int:
        return self.amount - self.slashed

    @property
    def free(self) -> int:
        return max(0, self.unslashed - self.reserved)

    @property
    def money(self) -> int:
        return self.unslashed + self.pool


class Assumption(Struct, frozen=True):
    """An atom of either sort. `cost` is what breaking it takes, for a policy that distrusts it."""

    id: Id
    atom_class: AtomClass
    label: str
    cost: Amount
    bond: Bond | None

    @property
    def broken(self) -> bool:
        return self.bond is not None and self.bond.broken


class PostBond(Operation, frozen=True):
    """Stakes the sender's own balance on `bond:<sender>:<label>`, or tops that bond up."""

    code = 12
    label: str
    amount: Amount
    atom_class: AtomClass = AtomClass.ECONOMIC

    def __post_init__(self) -> None:
        check_name("a bond's label", self.label, LABEL_BYTES_MAX)
        check_amount(self.amount)
        if self.atom_class not in BOND_CLASSES:
            raise InvalidOperation("a bond's class is economic, institutional or adjudicator")


class WithdrawBond(Operation, frozen=True):
    """For an adjudicator's bond, the first one gives notice and a later one withdraws."""

    code = 13
    label: str
    amount: Amount

    def __post_init__(self) -> None:
        check_name("a bond's label", self.label, LABEL_BYTES_MAX)
        check_amount(self.amount)


class BondEvent(Event, frozen=True):
    atom: Id
    owner: Id
    label: str
    amount: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return (self.owner,)


class BondPosted(BondEvent, frozen=True, tag="bond.posted"):
    total: Amount


class BondWithdrawn(BondEvent, frozen=True, tag="bond.withdrawn"):
    total: Amount


class NoticeGiven(BondEvent, frozen=True, tag="bond.notice"):
    ends: Pulse


class BondSlashed(BondEvent, frozen=True, tag="bond.slashed"):
    pass


class PoolPaidOut(Event, frozen=True, tag="bond.paid_out"):
    """Slashed money that no reservation can claim."""

    atom: Id
    challenger: Id | None
    to_challenger: Amount
    to_treasury: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return (self.challenger,) if self.challenger else ()
