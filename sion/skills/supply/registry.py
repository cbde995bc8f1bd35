"""Releases as the ledger has them, proven as a light client."""

from dataclasses import dataclass
from typing import Self

from sion.client import Client, Found, Trust, Wallets
from sion.client.names import find_account
from sion.client.wallets import UnknownName
from sion.ledger.claims import ClaimInfo
from sion.ledger.fields import short
from sion.trust.releases import KEY_PREFIX, BadRelease, Release, index_key, is_name


@dataclass(frozen=True)
class Published:
    id: bytes
    release: Release
    info: ClaimInfo
    pulse: int
    """When it was so."""
    trust: Trust | None

    @classmethod
    def of(cls, found: Found[ClaimInfo]) -> Self:
        return cls(found.id, Release.of(found.value), found.value, found.pulse, found.trust)

    @property
    def publisher(self) -> bytes:
        return self.info.claim.issuer

    def __str__(self) -> str:
        return f"{self.release.name} {self.release.version} (release {short(self.id)})"


async def read_release(client: Client, identifier: bytes | str) -> Published:
    return Published.of(await client.claim(identifier, proven=True))


async def latest_release(client: Client, publisher: bytes, name: str) -> Published | None:
    """Whatever its status. An owner can point a key at any claim, so the name is checked."""
    found = await client.indexed(publisher, index_key(name), proven=True)
    if found is None:
        return None
    published = Published.of(found)
    if published.release.name != name:
        raise BadRelease(f"the publisher's key for {name} points at another skill, {published}")
    return published


async def find_release(client: Client, wallets: Wallets, text: str) -> Published:
    """By its id, the start of that, or `PUBLISHER/NAME` for the latest."""
    publisher, slash, name = text.strip().lower().partition("/")
    if not slash:
        if is_name(publisher) and publisher.strip("0123456789abcdef"):
            raise UnknownName(
                f"{publisher} names no release; give an id or PUBLISHER/{publisher}, "
                "which `sion skill search` finds"
            )
        return await read_release(client, publisher)
    if not is_name(name := name.strip().removeprefix(KEY_PREFIX)):
        raise UnknownName(f"{name[:80]!a} is no skill's name; write PUBLISHER/NAME")
    published = await latest_release(client, await find_account(client, wallets, publisher), name)
    if published is None:
        raise UnknownName(f"{publisher} has published no {name}; `sion skill search` finds others")
    return published
