"""Challenging every bond that keeps a release standing, with one signed log."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from sion.client import Client, OpenChallenge
from sion.client.connection import if_found
from sion.client.sentences.phrases import counted, usd
from sion.errors import SionError
from sion.ledger.challenges import ChallengeStatus, challenge_id
from sion.ledger.fields import short
from sion.ledger.reservations import Reservation
from sion.skills.connections import BadLog
from sion.skills.supply.backers import Backed, Backer
from sion.skills.supply.logs import Exhibit, exhibits_here
from sion.skills.supply.registry import Published, read_release
from sion.skills.supply.sending import Sender
from sion.skills.supply.slots import Slot


@dataclass(frozen=True)
class Brought:
    id: bytes
    backer: Backer
    status: ChallengeStatus | None
    """None until it is opened."""


async def challenge(
    sender: Sender, backed: Backed, log: Path | None, deposit: int
) -> tuple[Exhibit, list[Brought]]:
    """Returns the log as it is kept for the adjudicator, and each challenge, old or new."""
    release, backers = backed.published.release, _challengeable(sender, backed)
    if log:
        exhibit = await asyncio.to_thread(Exhibit.read, log)
    else:
        exhibit = await _usual_exhibit(sender, backed, backers)
    await exhibit.check_signature(sender.client)
    exhibit.undeclared(release.root, release.permissions)

    brought = await _brought(sender, backers, exhibit)
    new = [each.backer for each in brought if each.status is None]
    balance = (await sender.client.account(sender.wallet.account)).balance
    if balance < deposit * len(new):
        raise SionError(
            f"{sender.wallet.name} has {usd(balance)}, too little for "
            f"{counted(len(new), 'deposit')} of {usd(deposit)}; fund it, or lower --deposit"
        )
    exhibit = Exhibit(await asyncio.to_thread(exhibit.keep), exhibit.signed)
    for each in brought:
        if each.status:
            sender.note(f"challenge {short(each.id)} was made before, and is {each.status.lower()}")
    if new:
        digest = exhibit.digest
        await sender.send(*(OpenChallenge(x.claim.id, x.bond.id, digest, deposit) for x in new))
    return exhibit, brought


async def relied_on(client: Client, latest: Published, log: Path | None) -> Published:
    """The publisher's release of that skill whose fall would pay an agent here, if there is one
    with a log against it. Or a publisher could turn a challenge aside by publishing again."""
    given = await asyncio.to_thread(Exhibit.read, log) if log else None
    for cover in await _covers_here(client, latest.release.name):
        published = await read_release(client, cover.claim)
        release = published.release
        if published.publisher != latest.publisher:
            continue
        if given:
            if given.signed.log.root == release.root.hex():
                return published
        elif await asyncio.to_thread(exhibits_here, release.root, release.permissions):
            return published
    return latest


async def cover_ends(client: Client, published: Published) -> int | None:
    """The last Pulse in which a ruling pays every agent here that relies on it."""
    covers = await _covers_here(client, published.release.name)
    return min((each.until for each in covers if each.claim == published.id), default=None)


async def _covers_here(client: Client, name: str) -> list[Reservation]:
    def signed() -> list[str]:
        return [each for slot in Slot.of_all_agents(name) for each in slot.reservations()]

    found = [await if_found(client.reservation(each)) for each in await asyncio.to_thread(signed)]
    return [x.value for x in found if x and x.value.live and x.pulse <= x.value.until]


def _challengeable(sender: Sender, backed: Backed) -> list[Backer]:
    """One for each bond, since breaking it fells every claim on it."""
    found: dict[bytes, Backer] = {}
    for backer in backed.backers:
        last = backer.claim.state.challenge_until
        if backed.published.pulse > last and backer.stands:
            sender.note(f"{backer} could be challenged only until Pulse {last}")
        elif backer.stands and not backer.bond.broken:
            found.setdefault(backer.bond.id, backer)
    for fault in backed.faults:
        sender.note(fault)
    if not found:
        raise SionError(f"no bond behind {backed.published} can be challenged any more")
    return list(found.values())


async def _usual_exhibit(sender: Sender, backed: Backed, backers: list[Backer]) -> Exhibit:
    """The newest, unless an earlier one awaits its ruling: that would stake a second deposit."""
    release = backed.published.release
    exhibits = await asyncio.to_thread(exhibits_here, release.root, release.permissions)
    chain = (await sender.client.status()).chain
    if not (exhibits := [each for each in exhibits if each.signed.log.chain == chain]):
        raise BadLog(
            f"no log on this machine shows {backed.published} reaching for an undeclared host; "
            "give one with --log, or bring other evidence with `sion challenge`"
        )
    for exhibit in exhibits:
        if any(each.status == "Open" for each in await _brought(sender, backers, exhibit)):
            return exhibit
    return exhibits[0]


async def _brought(sender: Sender, backers: list[Backer], exhibit: Exhibit) -> list[Brought]:
    brought, digest = [], exhibit.digest
    for backer in backers:
        identifier = challenge_id(backer.claim.id, backer.bond.id, sender.wallet.account, digest)
        found = await if_found(sender.client.challenge(identifier))
        brought.append(Brought(identifier, backer, found.value.status if found else None))
    return brought
