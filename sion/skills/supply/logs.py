"""A signed log of a script's connections, as evidence: whose it is, and what it shows."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sion.addresses import host_port
from sion.agent.egress import LogEntry
from sion.client import Client
from sion.crypto.bundle import bundle_root
from sion.crypto.keys import PublicKeys
from sion.errors import SionError
from sion.ledger.fields import short
from sion.skills.bundles import skills_home
from sion.skills.connections import BadLog, SignedLog, kept
from sion.store.files import write_file
from sion.trust.releases import Permissions


@dataclass(frozen=True)
class Exhibit:
    path: Path
    signed: SignedLog

    @classmethod
    def read(cls, path: Path) -> Self:
        signed = SignedLog.read(path)
        log = signed.log
        named = log.chain, log.agent, log.account, log.root, log.release or log.root
        if not all(re.fullmatch("[0-9a-f]{64}", each) for each in named):
            raise BadLog(f"{path} has been altered: one of its ids is none; use the original")
        return cls(path, signed)

    @property
    def digest(self) -> bytes:
        """The file's as it was written, which outlasts a mailer's line endings."""
        return bundle_root(self.signed.encode())

    def keep(self) -> Path:
        """Apart from the logs, where later ones push it out."""
        path = _folder() / f"{self.signed.log.root[:16]}-{self.digest.hex()[:16]}.json"
        write_file(path, self.signed.encode())
        return path

    async def check_signature(self, client: Client) -> None:
        log, keys = self.signed.log, PublicKeys(self.signed.keys)
        if not await asyncio.to_thread(self.signed.is_signed_by, keys):
            raise BadLog(f"{self.path} has been altered since it was signed; use the original")
        if log.chain != (await client.status()).chain:
            raise BadLog(f"{self.path} was made on another chain, {log.chain[:8]}; use its node")
        if (info := (await client.light.agent(bytes.fromhex(log.agent))).value) is None:
            raise BadLog(f"{self.path} names the agent {log.agent[:8]}, and there is none")
        for account in {bytes.fromhex(log.account), info.agent.charter.account}:
            if (await client.light.account(account)).value.signing_keys != keys.digest:
                raise BadLog(
                    f"{self.path} is not signed with the keys of account {short(account)}; if "
                    "those were rotated since, run the script again for a new log"
                )

    def check_root(self, root: bytes) -> None:
        if (log := self.signed.log).root != root.hex():
            raise BadLog(
                f"{self.path} is about other files, with the root {log.root[:8]}, so it is no "
                f"evidence against {short(root)}"
            )

    def undeclared(self, root: bytes, permissions: Permissions) -> list[LogEntry]:
        """Raises unless it is evidence against the bundle with this root and these permissions."""
        self.check_root(root)
        if not (entries := self.signed.log.undeclared(permissions)):
            raise BadLog(f"{self.path} shows no host but declared ones, so it is no evidence")
        return entries


def exhibits_here(root: bytes, permissions: Permissions) -> list[Exhibit]:
    """Those that show an undeclared host, newest first, and then those brought before."""
    found = []
    for path in (*kept(root), *sorted(_folder().glob(f"{root.hex()[:16]}-*.json"))):
        with suppress(SionError):
            (exhibit := Exhibit.read(path)).undeclared(root, permissions)
            found.append(exhibit)
    return found


def places(entries: Iterable[LogEntry]) -> list[str]:
    return list(dict.fromkeys(host_port(each.host, each.port) for each in entries if each.host))


def _folder() -> Path:
    return skills_home() / "evidence"
