"""Issuing an audit or a release. All that can be checked is checked before anything is signed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from sion.client import AtomClass, Claim, Client, IndexClaim, IssueClaim
from sion.client.connection import if_found
from sion.client.tasks import check_unbroken
from sion.errors import SionError
from sion.ledger.claims import VALID_FOR_MAX, ClaimInfo
from sion.ledger.fields import short
from sion.ledger.transactions import VALIDITY_PULSES
from sion.skills.bundles import Bundle
from sion.skills.promotion.evidence import live_result
from sion.skills.supply.backers import read_auditor, read_bond
from sion.skills.supply.locators import Locator
from sion.skills.supply.packing import check_no_secrets, check_travels, texts_of
from sion.skills.supply.registry import Published, latest_release, read_release
from sion.skills.supply.sending import Sender
from sion.storage.announcing import announced
from sion.trust.releases import AUDIT_SCHEMA, RELEASE_SCHEMA, Audit, BadRelease, Release, index_key

PUBLISHER_BOND = "publisher"
CHALLENGE_PERIOD = 10_000


class Terms(Struct, frozen=True):
    adjudicator: bytes
    detection_permille: int = 1000
    valid_for: int = VALID_FOR_MAX
    challenge_period: int = CHALLENGE_PERIOD


async def issue_audit(sender: Sender, audit: Audit, terms: Terms) -> bytes:
    await asyncio.to_thread(check_no_secrets, [("the note", audit.note)])
    await _check_bonds(sender, audit.bond, terms.adjudicator)
    claim = await _claim(sender, AUDIT_SCHEMA, f"bundle {audit.root.hex()}", audit, terms)
    if await _is_issued(sender.client, claim):
        sender.note("this audit is on the ledger already, so nothing was signed")
    else:
        await sender.send(IssueClaim.of(claim))
    return claim.id


async def publish(sender: Sender, bundle: Bundle, release: Release, terms: Terms) -> bytes:
    """`release` is of `bundle`. Without a previous one, it follows the publisher's latest."""
    client, latest = sender.client, None
    given = [("the version", release.version), ("the locator", release.locator or "")]
    await asyncio.to_thread(check_no_secrets, [*texts_of(bundle), *given])
    await asyncio.to_thread(check_travels, bundle)
    await _check_bonds(sender, release.bond, terms.adjudicator)
    beneath = await _read_beneath(sender, release)
    with suppress(BadRelease):  # its key points at something else, and is about to move
        latest = await latest_release(client, sender.wallet.account, release.name)
    previous = await read_release(client, release.previous) if release.previous else latest
    for earlier in filter(None, (previous, latest)):
        _check_follows(release, earlier)
    release = replace(release, locator=await _checked_locator(sender, release))

    last = (await client.status()).pulse + VALIDITY_PULSES
    fitted = _fitted(terms, beneath, last)
    subject = f"{release.name} {release.version}"
    following = replace(release, previous=previous.id if previous else None)
    claim = await _claim(sender, RELEASE_SCHEMA, subject, following, fitted)
    issue = IssueClaim.of(claim)
    await asyncio.to_thread(bundle.keep)
    if latest and _repeats(release, fitted, latest):
        sender.note(f"{latest} is published already, so nothing was signed")
        return latest.id
    if fitted != terms:
        sender.note(
            f"it is valid for {fitted.valid_for} Pulses and can be challenged for "
            f"{fitted.challenge_period} more, since it may not outlast its audits or evidence"
        )
    issuing = [] if await _is_issued(client, claim) else [issue]
    await sender.send(*issuing, IndexClaim(index_key(release.name), claim.id), valid_until=last)
    return claim.id


async def _claim(
    sender: Sender, schema: str, subject: str, statement: Audit | Release, terms: Terms
) -> Claim:
    policy = (await sender.client.signer(sender.wallet)).keys.public.policy
    return Claim(
        sender.wallet.account,
        schema,
        subject,
        statement.encode(),
        statement.formula(policy),
        terms.valid_for,
        adjudicator=terms.adjudicator,
        detection_permille=terms.detection_permille,
        challenge_period=terms.challenge_period,
    )


async def _is_issued(client: Client, claim: Claim) -> bool:
    found = await if_found(client.claim(claim.id))
    if found and found.value.status != "Active":
        raise SionError(
            f"the very same claim, {short(claim.id)}, is {found.value.status.lower()}; "
            "another --valid-for makes a new one"
        )
    return found is not None


async def _check_bonds(sender: Sender, staked: bytes | None, adjudicator: bytes) -> None:
    wallet, judge = sender.wallet, await read_bond(sender.client, adjudicator)
    if judge.atom_class != AtomClass.ADJUDICATOR or judge.broken:
        raise SionError(
            f"the bond {judge.label} cannot rule; name an unbroken one of the class adjudicator"
        )
    if judge.owner == wallet.account:
        raise SionError(f"{wallet.name} cannot rule on its own claim; name another adjudicator")
    if staked:
        bond = await read_bond(sender.client, staked)
        if bond.owner != wallet.account:
            raise SionError(f"the bond {bond.label} is not {wallet.name}'s; name one of its own")
        check_unbroken(wallet, bond)
        if not bond.unslashed:
            raise SionError(f"the bond {bond.label} is empty; `sion bond` tops it up")


async def _read_beneath(sender: Sender, release: Release) -> list[ClaimInfo]:
    client, beneath = sender.client, []
    for audit in release.audits:
        auditor = await read_auditor(client, release, audit)
        if (status := auditor.claim.status) != "Active":
            raise BadRelease(f"{auditor} is {status.lower()}; leave it out")
        if fault := auditor.fault():
            raise BadRelease(f"{fault}; leave it out")
        if auditor.adjudicator.owner == sender.wallet.account:
            raise BadRelease(f"{sender.wallet.name} would rule on {auditor}; leave it out")
        beneath.append(auditor.claim)
    return beneath + [await live_result(client, each, release.root) for each in release.evidence]


def _check_follows(release: Release, earlier: Published) -> None:
    if earlier.release.name != release.name:
        raise BadRelease(f"--previous is {earlier}; give a release of {release.name}")
    if earlier.release.version == release.version and earlier.release.root != release.root:
        raise BadRelease(f"{earlier} has other files; give these a new --version")


def _fitted(terms: Terms, beneath: Sequence[ClaimInfo], last: int) -> Terms:
    """So that it ends no later than they do, if it is issued by the Pulse `last`."""
    for info in beneath:
        if (room := info.state.valid_until - last) < 1:
            raise BadRelease(f"claim {short(info.id)} is about to expire; get a new one")
        terms = replace(terms, valid_for=min(terms.valid_for, room))
    rooms = (info.state.challenge_until - last - terms.valid_for for info in beneath)
    return replace(terms, challenge_period=min([terms.challenge_period, *rooms]))


def _repeats(release: Release, terms: Terms, latest: Published) -> bool:
    """Once half of its time is over, publishing the same again renews it."""
    claim, left = latest.info.claim, latest.info.state.valid_until - latest.pulse
    same_previous = release.previous in (None, latest.release.previous)
    return (
        replace(release, previous=latest.release.previous) == latest.release
        and same_previous
        and latest.info.status == "Active"
        and claim.adjudicator == terms.adjudicator
        and claim.detection_permille == terms.detection_permille
        and 2 * left >= terms.valid_for
    )


async def _checked_locator(sender: Sender, release: Release) -> str | None:
    if release.locator is None:
        return None
    locator = Locator.parse(release.locator)
    if locator.deal is None:
        return str(locator)
    found = await sender.client.deal(locator.deal, proven=True)
    deal, name = found.value, f"deal {short(found.id)}"
    if deal.terms.root != release.root:
        raise BadRelease(f"{name} is for other data; post the file from `sion skill pack --output`")
    if deal.client != sender.wallet.account:
        raise BadRelease(f"{name} is another's, so it would not be served; post your own")
    if deal.status == "Closed":
        raise BadRelease(f"{name} is closed; post another")
    if deal.status == "Open" or deal.provider is None:
        sender.note(f"nobody gets the bundle from {name} until a provider accepts it")
    else:
        sender.note(f"{name} keeps the bundle until Pulse {deal.end}")
        if not (locator.url or await announced(sender.client, deal.provider)):
            sender.note("its provider has announced no URL, so installers will need --from")
    return str(Locator(found.id.hex(), locator.url))
