"""Installing a release on a reservation of its backing, and taking it out again.

A reservation's id is stored before it is signed, so the next install or uninstall finds one that a
crash left behind.
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from sion.client import Accept, Wallet
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.capacity import allocate
from sion.ledger.assurance.decisions import decide
from sion.ledger.assurance.policies import Policy
from sion.ledger.fields import check_amount, short
from sion.ledger.reservations import reservation_id
from sion.ledger.transactions import VALIDITY_PULSES
from sion.ledger.view import Agent
from sion.skills.bundles import Bundle
from sion.skills.sources import Installed
from sion.skills.supply.backers import Backed, read_backed
from sion.skills.supply.covers import Covers
from sion.skills.supply.registry import Published, read_release
from sion.skills.supply.sending import Sender
from sion.skills.supply.slots import Slot
from sion.trust.releases import BadRelease, is_name


@dataclass(frozen=True)
class Plan:
    backed: Backed
    slot: Slot
    value: int
    policy: Policy
    earlier: Published | None
    """The release that it replaces."""


async def plan_install(
    sender: Sender,
    agent: Agent,
    published: Published,
    policy: Policy,
    value: int | None = None,
    *,
    replace: bool = False,
) -> Plan:
    """`value` defaults to what the charter can still lose. It signs and writes nothing."""
    _check_authority(sender.wallet, agent)
    if agent.is_over(published.pulse):
        raise SionError(f"agent {short(agent.id)} is {agent.standing(published.pulse)} for good")
    if value is None and not (value := agent.allotment.remaining):
        raise SionError("the agent's budget is spent; say with --value what a skill could cost")
    check_amount(value)
    if inactive := published.info.state.inactivity(published.id, published.pulse):
        raise BadRelease(f"{published} cannot be installed: {inactive}")
    backed = await read_backed(sender.client, published)
    backed.check(policy, value)
    slot = Slot(agent.id, published.release.name)
    installed = await asyncio.to_thread(slot.replaceable)
    if installed and installed.chain != (await sender.client.status()).chain:
        raise SionError(f"{slot.folder} was installed on another chain; uninstall it first")
    earlier = await read_release(sender.client, installed.release) if installed else None
    if earlier and earlier.publisher != published.publisher and not replace:
        raise SionError(
            f"{earlier} is installed, and is another publisher's; --replace puts this in its place"
        )
    return Plan(backed, slot, value, policy, earlier)


async def install(sender: Sender, plan: Plan, bundle: Bundle, pulses: int) -> Installed:
    client, slot, published = sender.client, plan.slot, plan.backed.published
    # Again, since a person may have taken long to consent.
    backed = await read_backed(client, await read_release(client, published.id))
    backed.check(plan.policy, plan.value)
    backing, signed = backed.backing, await asyncio.to_thread(_reservations, slot)
    accept = Accept(published.id, plan.value, backing.now + pulses, plan.policy)
    covers = await Covers.read(sender, signed, accept)
    for remark in covers.remarks:
        sender.note(remark)
    _check_covered(published, covers.freed(backing), accept)
    # The old cover goes only after the new one stands, unless there is no room for both.
    before = [] if decide(backing, plan.value, plan.policy).accept else covers.releases
    reservation = reservation_id(published.id, sender.wallet.account, accept.nonce).hex()
    status = await client.status()
    last = status.pulse + VALIDITY_PULSES
    with slot.lock():
        there = await asyncio.to_thread(slot.replaceable)
        if there and there.release != (plan.earlier and plan.earlier.id.hex()):
            raise _changed(slot)
        await asyncio.to_thread(_note, slot, signed, covers.pending | {reservation: last})
        try:
            await sender.send(*before, accept, valid_until=last)
        except SionError:
            if before:
                sender.note("the old reservation may have ended; install again to have a cover")
            raise
        try:
            installed = Installed(
                chain=status.chain,
                release=published.id.hex(),
                version=published.release.version,
                root=bundle.root.hex(),
                reservation=reservation,
                until=(await client.reservation(reservation, proven=True)).value.until,
                bonds=_unbroken_bonds(backing),
            )
            await asyncio.to_thread(bundle.keep)
            _say_kept(sender, await asyncio.to_thread(slot.put, bundle, installed))
        except (OSError, SionError) as error:
            raise SionError(
                f"the backing is reserved, but the files are not in place ({error}); "
                "installing again finishes it, and uninstalling frees the backing"
            ) from None
        if covers.spare and not before:
            try:
                await sender.send(*covers.releases)
            except SionError as error:
                sender.note(f"the old reservation stays until the next install: {error}")
    return installed


async def uninstall(sender: Sender, agent: Agent, name: str) -> None:
    _check_authority(sender.wallet, agent)
    if not is_name(name):
        raise SionError(f"{name[:80]!a} is no skill's name; give the name of its folder")
    slot = Slot(agent.id, name)
    installed = await asyncio.to_thread(slot.installed)
    covers = await Covers.read(sender, signed := await asyncio.to_thread(_reservations, slot))
    if not (installed or covers.spare or covers.remarks):
        raise SionError(f"no release of {name} is installed in {slot.folder.parent}")
    with slot.lock():
        await asyncio.to_thread(_note, slot, signed, covers.pending)
        if installed:
            _say_kept(sender, await asyncio.to_thread(slot.remove))
        if covers.spare:
            await sender.send(*covers.releases)
    for remark in covers.remarks:
        sender.note(remark)


def _check_authority(wallet: Wallet, agent: Agent) -> None:
    charter = agent.charter
    if wallet.account not in (charter.account, charter.principal, charter.backer):
        raise SionError(
            f"{wallet.name} is not agent {short(agent.id)}, nor its principal or backer; "
            "use one of their wallets"
        )


def _check_covered(published: Published, backing: Backing, accept: Accept) -> None:
    decision = decide(backing, accept.value, accept.policy)
    if not decision.accept:
        raise SionError(
            f"refused {published} for {usd(accept.value)} at risk, because "
            f"{', and '.join(decision.reasons)}. Nothing was signed or written. "
            "It needs more backing, or an agent with less to lose"
        )
    # The ledger would cut the cover short without a word, and the bonds could leave right after.
    if (last := allocate(backing, accept.policy, decision.required).challenge_until) < accept.until:
        raise SionError(
            f"refused {published}, because its backing can be challenged only until Pulse {last}. "
            f"Nothing was signed or written. It needs renewing, or --pulses of at most "
            f"{last - backing.now}"
        )


def _changed(slot: Slot) -> SionError:
    return SionError(f"{slot.folder} has changed meanwhile; run the command again")


def _note(slot: Slot, before: dict[str, int], after: dict[str, int]) -> None:
    """Under the lock, which was not held when `before` was read."""
    if _reservations(slot) != before:
        raise _changed(slot)
    slot.note_reservations(after)


def _reservations(slot: Slot) -> dict[str, int]:
    installed = slot.installed()
    return ({installed.reservation: 0} if installed else {}) | slot.reservations()


def _unbroken_bonds(backing: Backing) -> tuple[str, ...]:
    beneath = (atom for atom in backing.atoms.values() if atom and backing.occurrences[atom.id])
    return tuple(atom.id.hex() for atom in beneath if atom.bond and not atom.broken)


def _say_kept(sender: Sender, kept: Path | None) -> None:
    if kept:
        sender.note(f"the installed files had been changed, and are kept in {kept}")
