"""A skill's release and its audits: claims about one bundle, each on its issuer's bond."""

import re
from typing import Annotated, Self, TypeVar

import msgspec
from msgspec import Meta, Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy
from sion.errors import SionError
from sion.ledger.assurance.formulas import (
    Atom,
    Formula,
    Reference,
    all_of,
    any_of,
    signature_formula,
)
from sion.ledger.claims import INDEX_KEY_BYTES_MAX, ClaimInfo, PayloadKind
from sion.ledger.fields import Id, check_text, decode_canonical, short

RELEASE_SCHEMA = "skill/v1"
AUDIT_SCHEMA = "skill.audit/v1"
KEY_PREFIX = "skill:"
NAME_LENGTH_MAX = 64
VERSION_LENGTH_MAX = 64
NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
VERSION = re.compile(rf"[0-9A-Za-z][0-9A-Za-z.+_-]{{0,{VERSION_LENGTH_MAX - 1}}}")
DESCRIPTION_BYTES_MAX = 16 << 10
LOCATOR_BYTES_MAX = 2048
NOTE_BYTES_MAX = 8 << 10
CLAIMS_MAX = 16
"""A release's audits, and its evidence."""

_LONG_NAME = Domain("skill name")

T = TypeVar("T")
_Claims = Annotated[tuple[Id, ...], Meta(max_length=CLAIMS_MAX)]


class BadRelease(SionError, ValueError):
    pass


class Permissions(Struct, frozen=True, array_like=True):
    """What a skill declares. All else is denied."""

    tools: tuple[str, ...] = ()
    """Rules for the calls that need no approval once a session has read it."""
    hosts: tuple[str, ...] = ()
    """Patterns for the egress proxy; `*` is any public host."""
    secrets: tuple[str, ...] = ()
    seconds: int | None = None


class Release(Struct, frozen=True, array_like=True, kw_only=True):
    name: str
    version: str
    root: Id
    description: str
    permissions: Permissions
    bond: Id | None = None
    """The publisher's."""
    audits: _Claims = ()
    evidence: _Claims = ()
    """Settled bounties' results."""
    previous: Id | None = None
    locator: str | None = None
    """Where a copy of the bundle is."""

    def __post_init__(self) -> None:
        if not is_name(self.name):
            raise BadRelease(f"{self.name[:80]!a} is no skill's name")
        if not VERSION.fullmatch(self.version):
            raise BadRelease(
                f"{self.version[:80]!a} is no version; "
                f"use up to {VERSION_LENGTH_MAX} letters, digits and . + _ -"
            )
        if self.bond is None and not self.audits:
            raise BadRelease("nothing would back the release; give --bond, --audits or both")
        if max(len(self.audits), len(self.evidence)) > CLAIMS_MAX:
            raise BadRelease(f"a release names at most {CLAIMS_MAX} audits, and as many results")
        check_text("description", self.description, DESCRIPTION_BYTES_MAX)
        check_text("locator", self.locator or "", LOCATOR_BYTES_MAX)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def formula(self, policy: KeyPolicy) -> Formula:
        """The publisher's and the auditors' bonds add up. Evidence can only fell it, since its
        verifiers said that it passes some cases and not that it is harmless."""
        own = [Atom(self.bond)] if self.bond else []
        backers = any_of(*own, *map(Reference, self.audits))
        return all_of(signature_formula(policy), backers, *map(Reference, self.evidence))

    def audit(self, info: ClaimInfo) -> "Audit":
        """The ledger lets any claim stand in an audit's place."""
        if (audit := Audit.of(info)).root != self.root:
            raise BadRelease(
                f"audit {short(info.id)} is of bundle {short(audit.root)}, not {short(self.root)}"
            )
        return audit

    @classmethod
    def of(cls, info: ClaimInfo) -> Self:
        """Anyone can issue a claim of this schema, also one that no bond backs."""
        release = read_payload(info, RELEASE_SCHEMA, cls, "skill's release")
        _check_terms(info, release.formula(info.state.issuer_policy))
        return release


class Audit(Struct, frozen=True, array_like=True):
    """The bundle does what its description says, and nothing outside its permissions."""

    root: Id
    bond: Id
    note: str = ""

    def __post_init__(self) -> None:
        check_text("note", self.note, NOTE_BYTES_MAX)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def formula(self, policy: KeyPolicy) -> Formula:
        return all_of(signature_formula(policy), Atom(self.bond))

    @classmethod
    def of(cls, info: ClaimInfo) -> Self:
        audit = read_payload(info, AUDIT_SCHEMA, cls, "skill's audit")
        _check_terms(info, audit.formula(info.state.issuer_policy))
        return audit


def is_name(text: str) -> bool:
    return len(text) <= NAME_LENGTH_MAX and NAME.fullmatch(text) is not None


def index_key(name: str) -> str:
    """The longest names do not fit a key, so theirs ends in a digest."""
    key = KEY_PREFIX + name
    if len(key) <= INDEX_KEY_BYTES_MAX:
        return key
    tail = "#" + _LONG_NAME.digest(name.encode())[:8].hex()
    return key[: INDEX_KEY_BYTES_MAX - len(tail)] + tail


def read_payload(info: ClaimInfo, schema: str, kind: type[T], what: str) -> T:
    claim = info.claim
    if (claim.schema, claim.payload_kind) != (schema, PayloadKind.PUBLIC):
        raise BadRelease(f"claim {short(info.id)} is no {what}: its schema is {claim.schema!a}")
    try:
        return decode_canonical(claim.payload, kind)
    except ValueError:
        raise BadRelease(f"claim {short(info.id)} is not in the form of {schema}") from None


def _check_terms(info: ClaimInfo, formula: Formula) -> None:
    if info.claim.formula != formula:
        raise BadRelease(f"claim {short(info.id)} does not rest on the bonds that it names")
    if info.claim.adjudicator is None:
        raise BadRelease(f"claim {short(info.id)} names no adjudicator, so it cannot be challenged")
