import json

from sion.agent.vault import Vault
from sion.client import IndexClaim
from sion.ledger.claims import VALID_FOR_MAX
from sion.skills.bundles import Bundle
from sion.skills.supply.registry import read_release
from sion.skills.supply.sending import Sender
from tests.actors import BOB
from tests.skills.folders import write_skill
from tests.trust.market import done


async def test_a_release_ends_with_its_audits_and_shows_who_backs_it(market, sion, client):
    audit = await market.audit("--valid-for 5000 --challenge-period 70")
    await client.advance(1000)
    printed = await sion(
        f"skill publish bob {market.folder} --version 1 --adjudicator carol --audits {audit[:8]}"
    )
    assert "valid for 3980 Pulses and can be challenged for 70 more" in printed.err
    assert Bundle.kept(Bundle.read(market.folder).root)
    shown = (await sion("skill show Bob/Reports --value 251")).out
    for words in (
        f"release           {printed.id_of('release')}",
        "publisher's bond  bob:publisher, 400 USD, 400 USD of it free",
        f"alice:auditor, 100 USD, 100 USD of it free; audit {audit[:8]}, Active",
        "adjudicator       carol:adjudicator, 1000 USD",
        "can back          250 USD at kappa 2",
        "because the effective cost of corruption is 500 USD, and 502 is required",
    ):
        assert words in shown
    shown = json.loads((await sion("skill show bob/reports --value 250 --json")).out)
    assert (shown["decision"]["accept"], shown["can_back_usd"]) == (True, "250")
    assert [each["role"] for each in shown["backers"]] == ["publisher", "auditor"]


async def test_versions_follow_each_other_and_repeats_sign_nothing(market, sion, client, refused):
    audit, first = await market.audit(), await market.publish()
    height = (await client.status()).height
    assert (await market.audit(), await market.publish()) == (audit, first)
    assert (await client.status()).height == height
    claim = (await read_release(client, first)).info.claim
    assert (claim.valid_for, claim.detection_permille) == (VALID_FOR_MAX, 1000)

    market.write(body="Better.")
    await refused(market.publish(code=1), "has other files; give these a new --version")
    await refused(market.publish(f"--audits {audit}", 2, code=1), f"audit {audit[:8]} is of bundle")
    second = await market.publish(version=2)
    fork = await market.publish("--bond auditor --previous bob/reports", 3, by="alice")
    for later, earlier in ((second, first), (fork, second)):
        assert (await read_release(client, later)).release.previous.hex() == earlier
    assert (await sion("skill latest bob/reports")).lines == [
        f"release {second}",
        "reports 2 is Active",
    ]
    await client.advance(VALID_FOR_MAX // 2 + 1)
    assert await market.publish(version=2) != second


async def test_a_release_that_was_issued_and_not_indexed_is_finished(market, sion, monkeypatch):
    send = Sender.send
    with monkeypatch.context() as patch:
        patch.setattr(Sender, "send", lambda self, first, _, **more: send(self, first, **more))
        release = await market.publish()
    assert "has published no reports" in (await sion("skill latest bob/reports", code=1)).err
    assert await market.publish() == release
    assert (await sion("skill latest bob/reports")).id_of("release") == release


async def test_what_cannot_work_is_refused_for_free(market, sion, client, refused, tmp_path):
    other = write_skill(tmp_path, "other")
    named = await sion(f"skill publish bob {other} --version 1 --adjudicator carol")
    brief = await market.audit("--valid-for 10")
    await sion("bond bob judge 5 --class adjudicator")
    for flags, words in (
        (f"--previous {named.id_of('release')}", "give a release of reports"),
        (f"--audits {named.id_of('release')}", "is no skill's audit"),
        (f"--audits {brief}", "about to expire"),
        (f"--evidence {brief}", "is no task's result"),
        ("--bond alice:auditor", "is not bob's"),
        ("--bond blake3", "is no bond"),
        ("--adjudicator bob:judge", "cannot rule on its own claim"),
        ("--adjudicator alice:auditor", "cannot rule"),
        ("--locator file:///bundle", "is no locator"),
        ("--detection 1001", "1000"),
        ("--version 'one two'", "is no version"),
    ):
        await refused(market.publish(flags, code=1), words)
    await refused(market.publish(by="alice", code=1), "nothing would back the release")
    Vault("credential").put("OPENAI_API_KEY", "sk-0123456789")
    market.write({"keys.txt": "sk-0123456789"})
    await refused(market.publish(code=1), "keys.txt holds the value of OPENAI_API_KEY")

    await done(client, BOB, IndexClaim("skill:reports", bytes.fromhex(named.id_of("release"))))
    await refused(sion("skill show bob/reports", code=1), "points at another skill")
    await refused(sion("skill show reports", code=1), "PUBLISHER/reports")
