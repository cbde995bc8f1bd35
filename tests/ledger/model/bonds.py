"""Posting and withdrawing bonds."""

from sion.ledger.assurance.formulas import AtomClass
from sion.ledger.bonds import PostBond, WithdrawBond
from sion.ledger.refusals import Refusal
from tests.ledger.model.ids import bond_id
from tests.ledger.model.records import Bond
from tests.ledger.model.world import Call, World, require


def post(world: World, call: Call, operation: PostBond) -> None:
    require(call.dual, Refusal.BOND_NEEDS_DUAL_KEYS)
    bond = world.bonds.get(world.bond_named(call.sender, operation.label))
    require(bond or not operation.label.startswith("charter:"), Refusal.UNKNOWN_BOND)
    bond = bond or Bond(call.sender, operation.label, operation.atom_class)
    require(bond.atom_class == operation.atom_class, Refusal.BOND_CLASS_DIFFERS)
    require(not bond.broken, Refusal.BOND_BROKEN)
    world.take(call.sender, operation.amount)
    bond.amount += operation.amount
    world.bonds[bond_id(bond.owner, bond.label, bond.atom_class)] = bond


def withdraw(world: World, call: Call, operation: WithdrawBond) -> None:
    atom = world.bond_named(call.sender, operation.label)
    require(atom, Refusal.UNKNOWN_BOND)
    bond, locked_until = world.bonds[atom], world.locked_until(atom)
    require(locked_until is None or world.now > locked_until, Refusal.BOND_LOCKED)
    require(not world.open_challenges(atom), Refusal.BOND_CHALLENGED)
    require(operation.amount <= bond.unslashed - world.reserved(atom), Refusal.BOND_NOT_FREE)
    if bond.atom_class == AtomClass.ADJUDICATOR:
        if operation.amount > bond.noticed:
            bond.noticed, bond.notice_ends = operation.amount, world.now + 10_000
            return
        require(world.now >= bond.notice_ends, Refusal.NOTICE_RUNNING)
        bond.noticed, bond.notice_ends = 0, None
    bond.amount -= operation.amount
    world.give(call.sender, operation.amount)


def adjudicator(world: World, atom: bytes) -> Bond:
    bond = world.bonds.get(atom)
    require(bond and bond.atom_class == AtomClass.ADJUDICATOR, Refusal.UNKNOWN_ADJUDICATOR)
    return bond
