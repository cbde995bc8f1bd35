import errno

import pytest
from msgspec.structs import replace

from sion.cli.skills import installing as commands
from sion.client import IssueClaim
from sion.skills.bundles import Bundle, skills_home
from sion.skills.supply.covers import Covers
from sion.skills.supply.standing import Standing, standing
from tests.actors import ALICE, BOB
from tests.skills.folders import write_skill
from tests.skills.supply.rigs import DECLARED
from tests.trust.market import claim_of, done, release_of


async def test_a_budget_of_200_refuses_399_and_takes_400(market, sion, client, refused):
    await sion("bond bob publisher 1 --withdraw")
    release = await market.publish()
    await refused(market.install(code=1), "corruption is 399 USD, and 400 is required")
    assert not market.place.parent.exists()
    assert [each.name for each in skills_home().iterdir()] == ["bundles"]

    await sion("bond bob publisher 1")
    printed = await market.install("--pulses 500", by="helper helper")
    for words in ("scripts/send.sh", "not yet stored    REPORT_TOKEN", "cover ends at Pulse 500"):
        assert words in printed.out
    assert printed.out.index("api.example.com") < printed.out.index("signs:")
    assert Bundle.read(market.place).root == Bundle.read(market.folder).root
    assert (market.installed.release, await market.reserved()) == (release, 400)
    assert await standing(client, market.installed) == Standing(None, covered=True)
    await client.advance(501)
    assert await standing(client, market.installed) == Standing(None, covered=False)
    await client.advance(1_000_000)
    assert (await standing(client, market.installed)).aside == "expired"


async def test_nothing_is_signed_without_consent(market, sion, refused, monkeypatch):
    market.write(extra="")
    await market.publish()
    command = "skill install alice helper bob/reports"
    await refused(sion(command, code=1), "add --accept-permissions")
    answers = [None, "", " Yes"]

    async def answer(_):
        return answers.pop(0)

    monkeypatch.setattr(commands, "ask_line", answer)
    monkeypatch.setattr(commands, "has_terminal", lambda: True)
    for _ in range(2):
        await refused(sion(command, code=1), "declined")
    assert "its instructions still steer the agent" in (await sion(command)).out
    assert market.installed


@pytest.mark.parametrize("more", [0, 400], ids=["room for one", "room for both"])
async def test_installing_again_leaves_one_reservation(market, sion, more):
    if more:
        await sion(f"bond bob publisher {more}")
    await market.publish()
    await market.install()
    assert "renews" in (await market.install()).out
    (market.place / "notes.md").write_text("mine")
    wider = market.write({"new.md": "x"}, DECLARED.replace("api.", "www."))
    second = await market.publish(version=2)
    printed = await market.install()
    for words in (
        "newly allowed      host www.example.com",
        "no longer allowed  host api.example.com",
        "changed files      SKILL.md, new.md, notes.md",
    ):
        assert words in printed.out
    assert (market.installed.release, Bundle.read(market.place).root) == (second, wider.root)
    assert (await market.live(), await market.reserved()) == ([market.installed.reservation], 400)
    assert [each.read_text() for each in skills_home().rglob("notes.md")] == ["mine"]

    (market.place / ".git").mkdir()
    assert "had been changed" in (await sion("skill uninstall alice helper Reports")).err
    assert (market.place.exists(), await market.reserved()) == (False, 0)
    assert "no release of" in (await sion("skill uninstall alice helper reports", code=1)).err


@pytest.mark.parametrize("way_on", ["install", "uninstall"])
async def test_a_failure_after_the_accept_loses_nothing(market, sion, monkeypatch, way_on):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    await market.publish()
    with monkeypatch.context() as patch:
        patch.setattr(Bundle, "unpack", full)
        assert "installing again finishes it" in (await market.install(code=1)).err
    assert (market.place.exists(), await market.reserved()) == (False, 400)
    if way_on == "install":
        await market.install()
        assert await market.live() == [market.installed.reservation]
    else:
        await sion("skill uninstall alice helper reports")
        assert await market.reserved() == 0


async def test_each_agent_has_its_own_reservation(market, sion, refused):
    await market.publish()
    await market.register("second", funding=100)
    assert "caution: the agent can lose 200 USD" in (await market.install("--value 100")).err
    await market.install(by="alice second")
    await refused(market.install("--value 101", code=1), "only 200 USD of backing is reservable")
    await refused(market.install(by="bob helper", code=1), "nor its principal or backer")
    await sion("skill uninstall alice second reports")
    assert (await market.live(), await market.reserved()) == ([market.installed.reservation], 200)
    assert "another wallet's" in (await market.install("--value 1", by="helper helper")).err


async def test_it_overwrites_only_its_publishers_release(market, sion, refused):
    await market.publish()
    own = write_skill(market.place.parent, "reports", body="Mine.")
    await refused(market.install(code=1), "never overwritten")
    await refused(sion("skill uninstall alice helper reports", code=1), "no release of")
    await refused(sion("skill uninstall alice helper ..", code=1), "is no skill's name")
    assert "Mine." in (own.rename(own.with_name("mine")) / "SKILL.md").read_text()
    await market.install()
    rival = await market.publish("--bond auditor", by="alice")
    await refused(market.install("--value 50", rival, code=1), "--replace")
    await market.install("--value 50 --replace", rival)
    assert (market.installed.release, await market.reserved()) == (rival, 0)


async def test_a_release_that_could_not_fall_or_that_lies_is_refused(market, sion, client, refused):
    async def issued(statement, by=BOB, **terms):
        claim = claim_of(by, statement, **terms)
        await done(client, by, IssueClaim.of(claim))
        return claim.id

    async def check(words, **changes):
        release = await issued(replace(true, **changes))
        await refused(market.install(f"--bundle {market.folder}", release.hex(), code=1), words)

    true = release_of(Bundle.read(market.folder))
    brief = bytes.fromhex(await market.audit("--valid-for 50 --challenge-period 0"))
    await check("misstates its bundle's name", name="other")
    await check("misstates its bundle's description", description="Harmless.")
    await check("its bundle's permissions", permissions=replace(true.permissions, hosts=()))
    await check("get the very files", root=bytes(32))
    await check("it outlasts claim", audits=(brief,))
    await check("is no task's result", evidence=(brief,))
    await check("is no skill's audit", audits=(await issued(true),))
    await market.break_bond(brief.hex(), "auditor")
    audit = replace((await client.claim(brief)).value.claim, valid_for=10_000)
    await done(client, ALICE, IssueClaim.of(audit))
    await check("was made on a broken bond", audits=(audit.id,))


async def test_the_installer_chooses_adjudicators_also_for_audits(market, sion, client, refused):
    """Whoever rules on the smallest audit can keep the release standing, and everyone unpaid."""
    await sion("bond bob adjudicator 399 --class adjudicator")
    audit = await market.audit("--adjudicator bob")
    await refused(market.publish(f"--audits {audit}", code=1), "bob would rule on audit")
    bundle = Bundle.read(market.folder)
    claim = claim_of(BOB, release_of(bundle, audits=(bytes.fromhex(audit),)))
    await done(client, BOB, IssueClaim.of(claim))
    usual, release = f"--bundle {market.folder} --pulses 1000", claim.id.hex()
    for flags, words in (
        ("--value 1", "is the publisher, who could keep it from ever falling"),
        ("--adjudicators carol", f"adjudicator of audit {audit[:8]} is not one of yours"),
        ("--adjudicators carol,bob", "has a bond of 399 USD, and 400 USD is required"),
    ):
        await refused(market.install(f"{usual} {flags}", release, code=1), words)
    assert "199.5 USD at" in (await sion("skill show --adjudicators carol,bob", release)).out
    printed = await market.install(f"{usual} --adjudicators carol,bob --value 199", release)
    assert ("backs it too" in printed.err, "nothing is paid" in printed.err) == (True, False)


async def test_a_cover_is_not_cut_short_unasked(market, refused):
    await market.publish("--valid-for 5 --challenge-period 2")
    await refused(market.install(code=1), "challenged only until Pulse 7")
    printed = await market.install("--pulses 7")
    assert "The release expires at Pulse 5" in printed.out
    assert "nothing is paid unless carol:adjudicator upholds" in printed.err


async def test_an_install_beside_another_forgets_no_reservation(market, monkeypatch):
    async def overtaken(*arguments):
        monkeypatch.setattr(Covers, "read", read)
        covers = await read(*arguments)
        await market.install("--value 1")
        return covers

    read = Covers.read
    await market.publish()
    await market.install("--value 1")
    monkeypatch.setattr(Covers, "read", overtaken)
    assert "has changed meanwhile" in (await market.install("--value 1", code=1)).err
    assert (await market.live(), await market.reserved()) == ([market.installed.reservation], 2)


async def test_a_cover_that_may_be_paid_is_not_given_up(market, sion, client):
    audit = await market.audit()
    release = await market.publish(f"--audits {audit}")
    await market.install()
    installed = market.installed
    await market.break_bond(audit, "auditor")
    assert await standing(client, installed) == Standing("degraded", covered=True)
    assert "may yet be paid" in (await sion("skill uninstall alice helper reports")).err
    await market.break_bond(release, "publisher")
    assert (await client.reservation(installed.reservation)).value.status == "Compensated"
