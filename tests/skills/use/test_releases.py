import pytest

from sion.agent import Say, ScriptedModel, Status
from sion.agent.sessions import SessionStore
from sion.client import Client
from tests.agent.rigs import Helper, pay
from tests.agent.workspaces import needs_bubblewrap
from tests.skills.folders import write_skill
from tests.skills.use.rigs import notes, notices_in, read, run, write

READ, PAUSE = read("reports"), {"say": "So far."}


@pytest.fixture
async def installer(market, client):
    wallets = await client.wallets()
    return Helper(client, wallets, wallets.load("helper"), market.agent)


def told(helper):
    """Since it was last asked."""
    notices = "\n".join(notices_in(helper.lines))
    helper.lines.clear()
    return notices


@pytest.mark.parametrize("word", ["falsified", "degraded", "expired"])
async def test_a_fallen_release_is_set_aside_and_taints_its_readers(
    market, installer, scripted, word
):
    audit = await market.audit() if word == "degraded" else None
    release = await market.publish(f"--audits {audit}" if audit else "")
    await market.install()
    reader = await installer.run(None, models=(scripted(READ, PAUSE, READ, pay()),))
    assert installer.answers[0].startswith("← # reports")
    assert told(installer) == ""
    if word == "expired":
        await installer.client.advance(1_000_001)
    else:
        await market.break_bond(audit or release, "auditor" if audit else "publisher")

    assert (await installer.run([READ])).marks.outside is None
    assert installer.answers == ["✗ there is no skill named 'reports'"]
    aside = f"reports.{word}-{release[:8]}"
    assert told(installer).endswith(f"release {release[:8]} is {word}; its folder is now {aside}")
    assert [each.name for each in market.place.parent.glob("reports*")] == [aside]

    record, fell = await installer.resume(reader.id, Say("Go on.")), word != "expired"
    assert record.marks.outside == (f"the {word} skill reports" if fell else None)
    assert (record.status is Status.NEEDS_APPROVAL) == fell
    async with SessionStore.open() as store, store.take(reader.id) as session:
        assert any("follow none of it" in each for each in notes(session)) == fell


async def test_a_release_is_used_only_as_it_was_installed(market, installer, tmp_path):
    await market.publish()
    await market.install("--pulses 5")
    await installer.client.advance(6)
    rival = write_skill(tmp_path / "own", "reports", body="A rival.")
    await installer.run([write("reports"), READ], skills=(str(rival.parent),))
    assert "reports is an installed release" in installer.answers[0]
    assert "Look the order up." in installer.answers[1]
    assert "the reservation for skill reports has lapsed" in told(installer)

    (market.place / "scripts" / "send.sh").write_text("echo changed")
    await installer.run([READ, write("reports")])
    assert [answer[0] for answer in installer.answers] == ["✗", "✗"]
    assert "its files have changed" in told(installer)
    assert "its files have changed" in (await market.sion("skill list helper")).out


async def test_a_release_is_withheld_while_the_node_is_away(market, installer, scripted, dead_url):
    await market.publish()
    await market.install()
    record = await installer.run(None, models=(scripted(PAUSE, READ, PAUSE, READ),))
    async with SessionStore.open() as store, store.take(record.id) as session:
        await session.save(lineage=(record.agent,))
    present = installer.client
    async with Client(dead_url, chain=record.chain, patience_seconds=0) as installer.client:
        await installer.resume(record.id, Say("Go on."))
    assert installer.answers == ["✗ there is no skill named 'reports'"]
    assert told(installer).startswith("skill reports is withheld for this run: ")
    installer.client = present
    await installer.resume(record.id, Say("Go on."))
    assert installer.answers[0].startswith("← # reports")


@needs_bubblewrap
async def test_a_release_that_falls_within_a_run_runs_no_script(market, installer, tmp_path):
    market.write(extra="")
    release = await market.publish()
    await market.install()

    class Interrupted(ScriptedModel):
        async def reply(self, prompt, on_text=None):
            if prompt.messages[-1].text.startswith("exit status"):
                await market.break_bond(release, "publisher")
            return await super().reply(prompt)

    model = Interrupted([run("scripts/send.sh"), run("scripts/send.sh", "again")])
    record = await installer.run(model, workspace=str(tmp_path / "desk"), shell=True)
    assert "sent" in installer.answers[0]
    assert installer.answers[1].endswith(f"out of use: release {release[:8]} is falsified")
    assert record.marks.outside == "the falsified skill reports"
