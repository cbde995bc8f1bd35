"""Staking money on an atom, and taking it back."""

from msgspec.structs import replace

from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.formulas import AtomClass
from sion.ledger.bonds import (
    CHARTER_LABEL,
    NOTICE_PULSES,
    Bond,
    BondPosted,
    BondWithdrawn,
    NoticeGiven,
    PostBond,
    WithdrawBond,
)
from sion.ledger.events import Event
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context


def post(context: Context, operation: PostBond) -> list[Event]:
    if context.policy is not KeyPolicy.DUAL:
        raise Refused(Refusal.BOND_NEEDS_DUAL_KEYS)
    bond = context.bond_of(context.sender, operation.label)
    # Only registering makes a charter's bond, so it never finds its place taken.
    if bond is None and operation.label.startswith(CHARTER_LABEL):
        raise Refused(Refusal.UNKNOWN_BOND)
    bond = bond or Bond(context.sender, operation.label, operation.atom_class)
    if bond.atom_class != operation.atom_class:
        raise Refused(Refusal.BOND_CLASS_DIFFERS, bond.id)
    if bond.broken:
        raise Refused(Refusal.BOND_BROKEN, bond.id)
    context.debit(context.sender, operation.amount)
    total = bond.amount + operation.amount
    context.put(bond.id, replace(bond, amount=total))
    return [BondPosted(bond.id, bond.owner, bond.label, operation.amount, total)]


def withdraw(context: Context, operation: WithdrawBond) -> list[Event]:
    bond, amount = context.bond_of(context.sender, operation.label), operation.amount
    if bond is None:
        raise Refused(Refusal.UNKNOWN_BOND)
    if bond.locked_until is not None and context.now <= bond.locked_until:
        raise Refused(Refusal.BOND_LOCKED, bond.id, bond.locked_until)
    if bond.open_challenges:
        raise Refused(Refusal.BOND_CHALLENGED, bond.id, bond.open_challenges)
    if amount > bond.free:
        raise Refused(Refusal.BOND_NOT_FREE, amount, bond.free)

    if bond.atom_class is AtomClass.ADJUDICATOR:
        if bond.notice_ends is None or amount > bond.noticed:
            ends = context.now + NOTICE_PULSES
            context.put(bond.id, replace(bond, noticed=amount, notice_ends=ends))
            return [NoticeGiven(bond.id, bond.owner, bond.label, amount, ends)]
        if context.now < bond.notice_ends:
            raise Refused(Refusal.NOTICE_RUNNING, bond.notice_ends)
    total = bond.amount - amount
    context.put(bond.id, replace(bond, amount=total, noticed=0, notice_ends=None))
    context.credit(context.sender, amount)
    return [BondWithdrawn(bond.id, bond.owner, bond.label, amount, total)]


def adjudicator_bond(context: Context, atom: bytes) -> Bond:
    bond = context.load(Bond, atom)
    if bond is None or bond.atom_class is not AtomClass.ADJUDICATOR:
        raise Refused(Refusal.UNKNOWN_ADJUDICATOR, atom)
    return bond
