"""What a bounty asks for, and the word that its evaluation set is a fair one. Both are claims."""

from collections.abc import Collection
from typing import Self

import msgspec
from msgspec import Struct

from sion.client import Client, Task
from sion.client.connection import if_found
from sion.crypto.bundle import bundle_root, encode_bundle
from sion.ledger.claims import ClaimInfo
from sion.ledger.fields import Id
from sion.skills.bundles import Bundle
from sion.skills.skill import is_script
from sion.trust.releases import read_payload

SPEC_SCHEMA = "skill.bounty/v1"
VOUCHER_SCHEMA = "skill.evaluation/v1"


class BountySpec(Struct, frozen=True, array_like=True, kw_only=True):
    """A task's `spec` is the id of this claim, so that anyone can read what it paid for."""

    release: Id
    evaluation: Id
    """The set's digest. The set stays off the ledger, so that authors need not see it."""
    cases: tuple[str, ...]
    passes_min: int
    """How many of `cases` must pass."""
    scripts: Id
    """No case runs a script, so a new version must leave them as they are."""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def of(cls, info: ClaimInfo) -> Self:
        return read_payload(info, SPEC_SCHEMA, cls, "bounty's spec")

    def is_met_by(self, passed: Collection[str]) -> bool:
        return len(set(self.cases) & set(passed)) >= self.passes_min

    @property
    def demand(self) -> str:
        listed = ", ".join(self.cases)
        return listed if self.passes_min == len(self.cases) else f"{self.passes_min} of {listed}"


class Voucher(Struct, frozen=True, array_like=True):
    """The evaluation set tests what the skill is for."""

    evaluation: Id
    skill: str

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def of(cls, info: ClaimInfo) -> Self:
        return read_payload(info, VOUCHER_SCHEMA, cls, "voucher")


async def spec_of(client: Client, task: Task) -> BountySpec | None:
    """None for a task that is no bounty on a skill."""
    stated = await if_found(client.claim(task.spec, proven=True))
    is_bounty = stated and stated.value.claim.schema == SPEC_SCHEMA
    return BountySpec.of(stated.value) if stated and is_bounty else None


def scripts_root(bundle: Bundle) -> bytes:
    scripts = {path: content for path, content in bundle.files.items() if is_script(path, content)}
    return bundle_root(encode_bundle(scripts))
