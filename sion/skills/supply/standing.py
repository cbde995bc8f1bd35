"""Whether an installed release may still be used, by what the ledger proves now."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from sion.client import Client
from sion.errors import SionError
from sion.skills.sources import Installed

Aside = Literal["falsified", "expired", "degraded"]


@dataclass(frozen=True)
class Standing:
    aside: Aside | None
    """Why it is out of use, if it is. Degraded: a bond broke, and others keep it Active."""
    covered: bool
    """Whether its reservation would still be paid if the release fell."""


async def standing(client: Client, installed: Installed) -> Standing:
    """Raises a SionError where the node does not prove it."""
    if (chain := (await client.status()).chain) != installed.chain:
        raise SionError(
            f"it was installed on chain {installed.chain[:8]}, and the node serves {chain[:8]}"
        )
    backing = (await client.backing(installed.release, proven=True)).value
    status = backing.claim.status(backing.now)
    if status != "Active":
        return Standing("falsified" if status == "Falsified" else "expired", False)
    # The backing leaves out the bonds of audits that have fallen or expired.
    bonds = [bytes.fromhex(each) for each in installed.bonds]
    hidden = [client.atom(each, proven=True) for each in bonds if each not in backing.atoms]
    atoms = [*map(backing.atoms.get, bonds), *(x.value for x in await asyncio.gather(*hidden))]
    found = await client.reservation(installed.reservation, proven=True)
    covered = found.value.live and found.pulse <= found.value.until
    return Standing("degraded" if any(x and x.broken for x in atoms) else None, covered)
