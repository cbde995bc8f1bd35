"""The reservations that one skill of one agent has had, and letting go of them."""

import asyncio
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from sion.client import Accept, Client, Found, Release
from sion.client.connection import if_found
from sion.ledger.assurance.backing import Backing
from sion.ledger.fields import short
from sion.ledger.reservations import Reservation
from sion.skills.supply.logs import exhibits_here
from sion.skills.supply.registry import read_release
from sion.skills.supply.sending import Sender


@dataclass(frozen=True)
class Covers:
    pending: dict[str, int]
    """Those of the slot's that are live, or whose transaction may yet run."""
    spare: list[Found[Reservation]]
    """The sender's, which it may release."""
    remarks: list[str]
    """Why each of the others stays."""

    @classmethod
    async def read(cls, sender: Sender, signed: dict[str, int], new: Accept | None = None) -> Self:
        """`new` is what is about to take their place."""
        client, pending, spare, remarks = sender.client, {}, [], []
        now = (await client.status()).pulse
        for identifier, last in signed.items():
            found = await if_found(client.reservation(identifier, proven=True))
            is_live = found and found.value.live and found.pulse <= found.value.until
            if is_live or (not found and now <= last):
                pending[identifier] = last
            if not (found and is_live):
                continue
            if found.value.consumer != sender.wallet.account:
                why = "it is another wallet's"
            elif not (why := await _why_it_may_be_paid(client, found.value, new)):
                spare.append(found)
                continue
            remarks.append(
                f"reservation {short(found.id)} stays until Pulse {found.value.until}, since "
                f"{why}; `sion release` ends it"
            )
        return cls(pending, spare, remarks)

    @property
    def releases(self) -> list[Release]:
        return [Release(found.id) for found in self.spare]

    def freed(self, backing: Backing) -> Backing:
        """As it would be with the spare ones released."""
        atoms = dict(backing.atoms)
        for hold in (hold for found in self.spare for hold in found.value.holds):
            if (atom := atoms.get(hold.atom)) and atom.bond:
                bond = replace(atom.bond, reserved=atom.bond.reserved - hold.amount)
                atoms[hold.atom] = replace(atom, bond=bond)
        return Backing(backing.id, backing.now, backing.claims, atoms)


async def _why_it_may_be_paid(client: Client, old: Reservation, new: Accept | None) -> str:
    """Empty if there is no sign of that, or if `new` would be paid as much."""
    bonds = [(await client.atom(hold.atom)).value.bond for hold in old.holds]
    if any(bond and bond.broken for bond in bonds):
        return "a bond of it is broken, so it may yet be paid"
    if new and new.claim == old.claim and new.value >= old.value and new.until >= old.until:
        return ""
    if any(bond and bond.open_challenges for bond in bonds):
        return "a bond of it is challenged, so it may yet be paid"
    release = (await read_release(client, old.claim)).release
    if await asyncio.to_thread(exhibits_here, release.root, release.permissions):
        return (
            "a log here shows an undeclared host, so it may yet be paid after "
            f"`sion skill challenge WALLET {short(old.claim)}`"
        )
    return ""
