"""The signed log of where a skill's script tried to connect. It blocks."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from sion.agent.egress import HostPattern, LogEntry
from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys, SigningKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.skills.bundles import skills_home
from sion.store.files import check_version, write_file
from sion.text import read_text
from sion.trust.releases import Permissions

HARMLESS_LOGS_MAX = 256
EVIDENCE_LOGS_MAX = 1024
EVIDENCE_LOGS_OF_A_ROOT_MAX = 16
"""So that one busy skill does not push out the evidence against others."""

_VERSION = 1
_DIGEST = Domain("skill connection log")
_CONTEXT = b"sion 1 skill connection log"
_ROOT_DIGITS = 16


class BadLog(SionError):
    pass


class ConnectionLog(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Of one run of one script. Ids are hex."""

    chain: str
    agent: str
    account: str
    """Whose keys sign it. For a keyless agent that is an ancestor's."""
    session: str
    at_seconds: int
    root: str
    """Of the files that ran."""
    release: str | None
    script: str
    args: tuple[str, ...]
    status: int | None
    """None if it was cut short."""
    entries: tuple[LogEntry, ...]
    """A `*` at the start of a host stands for labels that may have held a secret."""

    @property
    def digest(self) -> bytes:
        return _DIGEST.digest(msgspec.msgpack.encode(self))

    def undeclared(self, permissions: Permissions) -> list[LogEntry]:
        return undeclared(self.entries, permissions)

    def sign(self, keys: SigningKeys) -> "SignedLog":
        return SignedLog(_VERSION, self, keys.public.encoded, keys.sign(self.digest, _CONTEXT))


class _Versioned(Struct, frozen=True):
    version: int


class SignedLog(_Versioned, frozen=True, forbid_unknown_fields=True):
    log: ConnectionLog
    keys: bytes
    """The public keys that it names. Only the ledger can say that they are the account's."""
    signature: bytes

    def is_signed_by(self, keys: PublicKeys) -> bool:
        with BatchVerifier() as verifier:
            return verify_all(verifier, [(keys, self.log.digest, _CONTEXT, self.signature)])[0]

    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self), indent=2).encode() + b"\n"

    @classmethod
    def decode(cls, content: bytes | str, what: object = "the log") -> Self:
        try:
            check_version(what, msgspec.json.decode(content, type=_Versioned).version, _VERSION)
            signed = msgspec.json.decode(content, type=cls)
            PublicKeys(signed.keys)
            msgspec.msgpack.encode(signed.log)
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
            raise BadLog(
                f"{what} is no log of a script's connections; those lie in {_folder()}"
            ) from None
        return signed

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.decode(read_text(path, "the log"), path)

    def keep(self, permissions: Permissions) -> Path:
        """`permissions` are those of the files that ran. Past a bound, its kind's oldest go."""
        root = self.log.root[:_ROOT_DIGITS]
        kind = "undeclared" if self.log.undeclared(permissions) else "harmless"
        write_file(path := _folder() / f"{time.time_ns():020}-{root}-{kind}.json", self.encode())
        if kind == "harmless":
            _prune("*-harmless.json", HARMLESS_LOGS_MAX)
        else:
            _prune(f"*-{root}-undeclared.json", EVIDENCE_LOGS_OF_A_ROOT_MAX)
            _prune("*-undeclared.json", EVIDENCE_LOGS_MAX)
        return path


def kept(root: bytes) -> list[Path]:
    """This machine's logs of a bundle, newest first."""
    return sorted(_folder().glob(f"*-{root.hex()[:_ROOT_DIGITS]}-*.json"), reverse=True)


def undeclared(entries: Sequence[LogEntry], permissions: Permissions) -> list[LogEntry]:
    """Whether one was admitted proves nothing, since an operator may stop a declared host."""
    patterns = [HostPattern.parse(host) for host in permissions.hosts]
    return [
        entry
        for entry in entries
        if entry.host and not any(each.matches(entry.host, entry.port) for each in patterns)
    ]


def _folder() -> Path:
    return skills_home() / "logs"


def _prune(pattern: str, most: int) -> None:
    for path in sorted(_folder().glob(pattern))[:-most]:
        path.unlink(missing_ok=True)
