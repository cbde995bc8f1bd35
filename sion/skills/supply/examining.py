"""What an adjudicator checks of a signed log before ruling."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sion.agent.egress import LogEntry
from sion.agent.sandbox import open_sandbox
from sion.client import Client, Found
from sion.client.connection import if_found
from sion.client.sentences.phrases import listed
from sion.errors import SionError
from sion.ledger.challenges import Challenge
from sion.ledger.fields import short
from sion.skills.bundles import Bundle
from sion.skills.connections import BadLog, undeclared
from sion.skills.supply.fetching import bundle_with_root, obtain_bundle
from sion.skills.supply.logs import Exhibit, places
from sion.skills.supply.registry import Published
from sion.skills.use.scripts import replay
from sion.trust.releases import AUDIT_SCHEMA, Audit, Permissions


@dataclass(frozen=True)
class Examined:
    exhibit: Exhibit
    challenge: Found[Challenge] | None
    published: Published | None
    permissions: Permissions
    """The bundle's if that is here, and else as the release states them."""
    undeclared: list[LogEntry]
    bundle: Bundle | None

    def cautions(self) -> list[str]:
        found, args = [], " ".join(self.exhibit.signed.log.args).lower()
        if given := [x for x in self.undeclared if x.host.removeprefix("*.").lower() in args]:
            found.append(
                f"{listed(places(given), ', ')} stands in the script's arguments, so whoever ran "
                "it may have chosen that host"
            )
        if self.published and not (self.challenge or self.bundle):
            found.append(
                "the log itself names that release, which may misstate what its files declare; "
                "give --challenge or --bundle"
            )
        return found

    async def replayed(self, image: str | None) -> list[LogEntry]:
        """The undeclared hosts that the same script, with the same arguments, tries here."""
        log = self.exhibit.signed.log
        if self.bundle is None:
            raise SionError("a replay needs the bundle; give it with --bundle")
        entries = await replay(await open_sandbox(image), self.bundle, log.script, log.args)
        return undeclared(entries, self.permissions)


async def examine(
    client: Client,
    file: Path,
    challenge: str | None,
    given: Path | None,
    *,
    needs_bundle: bool = False,
    provider: str | None = None,
    allow_private: Sequence[str] = (),
) -> Examined:
    """Raises unless the log is genuine, is the challenge's, and shows an undeclared host."""
    exhibit = await asyncio.to_thread(Exhibit.read, file)
    await exhibit.check_signature(client)
    log, found, published = exhibit.signed.log, None, None
    root = bytes.fromhex(log.root)
    if challenge is not None:
        found = await client.challenge(challenge, proven=True)
        if found.value.evidence != exhibit.digest:
            raise BadLog(
                f"challenge {short(found.id)} names the evidence {short(found.value.evidence)}, "
                f"and {file} is {short(exhibit.digest)}; ask its challenger for that log"
            )
        claim = await client.claim(found.value.claim, proven=True)
        if claim.value.claim.schema == AUDIT_SCHEMA:
            # An auditor answers for what the files declare, whatever some release says of them.
            root, needs_bundle = Audit.of(claim.value).root, True
        else:
            published = Published.of(claim)
            root = published.release.root
    if published is None and log.release:
        named = await if_found(client.claim(log.release, proven=True))
        published = Published.of(named) if named else None
    if published and published.release.root != root:
        published = None
    exhibit.check_root(root)

    if published and not (needs_bundle or given):
        bundle, permissions = None, published.release.permissions
    else:
        bundle = await _bundle(client, published, root, given, provider, allow_private)
        permissions = bundle.skill.permissions
    entries = exhibit.undeclared(root, permissions)
    return Examined(exhibit, found, published, permissions, entries, bundle)


async def _bundle(
    client: Client,
    published: Published | None,
    root: bytes,
    given: Path | None,
    provider: str | None,
    allow_private: Sequence[str],
) -> Bundle:
    if published:
        return await obtain_bundle(
            client, published, given, provider=provider, allow_private=allow_private
        )
    if given:
        return await asyncio.to_thread(bundle_with_root, given, root)
    if (bundle := await asyncio.to_thread(Bundle.kept, root)) is None:
        raise SionError(
            f"only the files with the root {short(root)} say what is declared; give --bundle"
        )
    return bundle
