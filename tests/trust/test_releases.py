"""Which claims are releases, and which of those the node's index holds."""

import shutil

import pytest
from msgspec.structs import replace

from sion.client import (
    USD,
    AtomClass,
    IndexClaim,
    IssueClaim,
    OpenChallenge,
    PostBond,
    Rule,
    SionError,
    bond_atom,
    signature_formula,
)
from sion.ledger.claims import INDEX_KEY_BYTES_MAX
from sion.skills.bundles import Bundle
from sion.trust.releases import Audit, BadRelease, Release, index_key
from tests.actors import ALICE, BOB, CAROL
from tests.node.test_bookkeeper import running
from tests.skills.folders import skill_text
from tests.trust.market import claim_of, done, release_of

RELEASE = release_of(Bundle.of({"SKILL.md": skill_text("refunds").encode()}))
AUDIT = Audit(RELEASE.root, bond_atom(ALICE.account, "auditor"))


async def post_bonds(client):
    await done(client, CAROL, PostBond("adjudicator", USD, AtomClass.ADJUDICATOR))
    await done(client, BOB, PostBond("publisher", USD))
    await done(client, ALICE, PostBond("auditor", USD))


async def indexed(client, name, key=None, terms=None, **changes):
    claim = claim_of(BOB, replace(RELEASE, name=name, **changes), **terms or {})
    await done(client, BOB, IssueClaim.of(claim), IndexClaim(index_key(key or name), claim.id))
    return claim.id


async def found(client):
    page = await client.trust_reader().releases("refund", 0, 10)
    return sorted(f"{hit.name} {hit.version}" for hit in page.releases)


def test_the_longest_names_have_keys_of_their_own():
    keys = {index_key("a" * length + last) for length in (57, 58, 63) for last in "xy"}
    assert (len(keys), max(map(len, keys))) == (6, INDEX_KEY_BYTES_MAX)


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "../up"},
        {"version": "1\n2"},
        {"bond": None},
        {"audits": (bytes(32),) * 17},
        {"description": "\ud800"},
        {"locator": "x" * 2049},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_release_has_limits(changes):
    with pytest.raises(SionError):
        Release(**{name: getattr(RELEASE, name) for name in RELEASE.__struct_fields__} | changes)


async def test_other_shapes_are_no_releases_and_are_not_found(client):
    await post_bonds(client)
    good = await indexed(client, "good")
    assert Release.of((await client.claim(good)).value) == replace(RELEASE, name="good")
    for name, terms, words in (
        ("unbonded", {"formula": signature_formula(BOB.policy)}, "does not rest on the bonds"),
        ("unjudged", {"adjudicator": None}, "names no adjudicator"),
        ("note", {"schema": "note/v1"}, "is no skill's release"),
        ("junk", {"payload": b"\x91" * 5000}, "is not in the form"),
        (
            "escape",
            {"payload": RELEASE.encode().replace(b"refunds", b"../../x")},
            "not in the form",
        ),
    ):
        with pytest.raises(BadRelease, match=words):
            Release.of((await client.claim(await indexed(client, name, terms=terms))).value)
    audit = claim_of(ALICE, replace(AUDIT, root=bytes(32)))
    await done(client, ALICE, IssueClaim.of(audit))
    await indexed(client, "misaudited", audits=(audit.id,))
    await indexed(client, "misfiled", key="other")
    assert await found(client) == ["good 1"]


async def test_replaced_expired_and_falsified_ones_leave_the_index(tmp_path):
    async with running(tmp_path / "chain") as client:
        await post_bonds(client)
        await done(client, ALICE, IssueClaim.of(audit := claim_of(ALICE, AUDIT)))
        await indexed(client, "audited", bond=None, audits=(audit.id,))
        await indexed(client, "brief", terms={"valid_for": 5})
        await indexed(client, "kept")
        assert await found(client) == ["audited 1", "brief 1", "kept 1"]
        await indexed(client, "kept", version="2")
    shutil.rmtree(tmp_path / "chain" / "trust" / "releases")
    async with running(tmp_path / "chain") as client:
        assert await found(client) == ["audited 1", "brief 1", "kept 2"]
        await client.advance(6)
        (opened,) = await done(client, BOB, OpenChallenge(audit.id, AUDIT.bond, bytes(32), USD))
        await done(client, CAROL, Rule(opened.events[0].challenge, True))
        page = await client.releases("refund", limit=1)
        assert ([hit.name for hit in page.releases], page.next) == (["kept"], None)
