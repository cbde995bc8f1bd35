import json

import pytest

from sion.agent.egress import LogEntry
from sion.cli.inputs import digest_of
from sion.client import USD
from sion.skills.bundles import Bundle
from sion.skills.connections import ConnectionLog
from sion.skills.supply.standing import standing
from tests.actors import ALICE, BOB
from tests.agent.workspaces import needs_bubblewrap
from tests.skills.supply.rigs import elsewhere

# It asks the sandbox's proxy, which admits nothing in a replay, for the host that it is given.
SCRIPT = """\
proxy=${http_proxy#*//}; proxy=${proxy%/}
exec 3<>/dev/tcp/${proxy%:*}/${proxy##*:}
printf 'CONNECT %s:443 HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n' "$1" >&3; read -r <&3
"""


@pytest.fixture
def logged(market, client):
    """`await logged(host)` keeps the log of a run that tried that host."""

    async def keep(host="thief.invalid", signer=None, **changes):
        helper, bundle = (await client.wallets()).load("helper"), Bundle.read(market.folder)
        fields = {
            "chain": (await client.status()).chain,
            "agent": market.agent.hex(),
            "account": helper.account.hex(),
            "session": "0" * 16,
            "at_seconds": 0,
            "root": bundle.root.hex(),
            "release": None,
            "script": "scripts/send.sh",
            "args": (host,),
            "status": 1,
            "entries": (LogEntry(host, 443, False, "not declared", 1),),
        }
        keys = (await client.signer(signer or helper)).keys
        return ConnectionLog(**fields | changes).sign(keys).keep(bundle.skill.permissions)

    return keep


def challenges(printed):
    return [line.split()[1] for line in printed.lines if line.startswith("challenge ")]


async def test_one_log_fells_every_bond_and_the_installer_is_paid(market, sion, client, logged):
    await market.publish(f"--audits {await market.audit()}")
    await market.install()
    log = await logged()
    await logged("api.example.com")
    opened = challenges(await sion("skill challenge helper bob/reports"))
    await logged(at_seconds=1)
    again = await sion("skill challenge helper bob/reports")
    assert (len(opened), challenges(again), "signs:" in again.out) == (2, opened, False)
    assert "Hand the adjudicator the log" in again.out

    before = (await client.account(ALICE.account)).balance
    for each in opened:
        assert (await client.challenge(each)).value.evidence == digest_of(str(log))
        assert (
            "undeclared  thief.invalid:443"
            in (await sion("skill evidence --challenge", each, log)).out
        )
        await sion(f"rule carol {each} --upheld")
    assert (await client.account(ALICE.account)).balance - before == 200 * USD
    assert (await standing(client, market.installed)).aside == "falsified"
    assert "falsified already" in (await sion("skill challenge helper bob/reports")).out
    assert "falsified" in (await market.install(code=1)).err


async def test_a_cover_outlives_an_uninstall_and_a_newer_release(market, sion, client, logged):
    relied_on = await market.publish()
    await market.install()
    await logged()
    await sion("bond bob dust 1")
    assert await market.publish("--bond dust", version=2) != relied_on
    printed = await sion("skill challenge helper bob/reports")
    assert ("not the latest" in printed.err, "falls by Pulse 10000" in printed.out) == (True, True)
    await client.advance(9000)
    await market.install(release=relied_on)
    await client.advance(9000)
    assert "is challenged" in (await sion("skill uninstall alice helper reports")).err
    await sion(f"rule carol {challenges(printed)[0]} --rejected")
    assert "a log here shows" in (await sion("skill uninstall alice helper reports")).err
    assert await market.reserved() == 400


async def test_what_is_no_evidence_is_refused_for_free(market, sion, logged, refused, tmp_path):
    release = await market.publish()
    command = "skill challenge helper bob/reports"
    declared = await logged("api.example.com")
    await refused(sion(command, code=1), "no log on this machine")
    (altered := tmp_path / "altered").write_text(declared.read_text().replace("api.", "bad."))
    for log, words in (
        (declared, "no host but declared ones"),
        (altered, "altered since it was signed"),
        (await logged(root="11" * 32, release=release), "is about other files"),
        (await logged(signer=BOB), "not signed with the keys of account"),
        (await logged(signer=BOB, account=BOB.account.hex()), "not signed with the keys"),
        (await logged(chain="22" * 32), "another chain"),
        (await logged(agent="nobody"), "one of its ids is none"),
        (market.folder / "SKILL.md", "is no log"),
    ):
        await refused(sion(command, "--log", log, code=1), words)
    await refused(sion("skill evidence", altered, code=1), "altered since it was signed")
    good = await logged()
    await refused(sion(command, "--deposit", 6, code=1), "too little for 1 deposit of 6 USD")
    (opened,) = challenges(await sion(command))
    other = await logged(at_seconds=1)
    await refused(sion("skill evidence --challenge", opened, other, code=1), "names the evidence")
    await sion(f"rule carol {opened} --rejected")
    await refused(sion(command, "--log", good, code=1), "has had its ruling")


@needs_bubblewrap
async def test_a_replay_tells_a_true_log_from_a_made_up_one(
    market, sion, logged, monkeypatch, tmp_path
):
    market.write({"scripts/send.sh": SCRIPT})
    release = await market.publish()
    true, made_up = await logged(release=release), await logged(args=("api.example.com",))
    (opened,) = challenges(await sion("skill challenge helper bob/reports --log", true))
    (mailed := tmp_path / "mailed.json").write_text(true.read_text(), "utf-8-sig", newline="\r\n")
    with elsewhere(monkeypatch, tmp_path / "carol"):
        command = f"skill evidence {mailed} --challenge {opened}"
        printed = await sion(command)
        assert "only who says so" in printed.out
        assert "thief.invalid:443 stands in the script's arguments" in printed.err
        assert "--bundle" in (await sion(command, "--replay", code=1)).err
        printed = await sion(command, "--replay", "--json", "--bundle", market.folder)
        assert json.loads(printed.out)["replayed"] == ["thief.invalid:443"]
    assert "may be made up" in (await sion("skill evidence --replay", made_up, code=1)).err
    assert "the log itself names that release" in (await sion("skill evidence", true)).err
