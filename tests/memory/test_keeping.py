import pytest

from sion.agent import Approve, Level, Say, Status
from sion.agent.trace import trace
from sion.client import Resume, Suspend
from sion.memory import episodes, record
from sion.memory.account import Member, change_account
from sion.memory.atoms import of_kind
from sion.memory.entries import Task
from sion.memory.keeping import Keeper
from tests.agent.rigs import call, pay
from tests.memory.sessions import Died, die, entries


async def episodes_of(memory):
    """Those in force, oldest first."""
    found = await memory.read(lambda log: list(log.kept(log.labelled(of_kind("episode")))))
    return [atom for _, atom in reversed(found)]


async def is_committed(memory):
    return (await memory.head()).size == await memory.read(lambda contents: contents.size)


async def test_a_finished_session_has_a_task_and_a_committed_episode(sessions, memory):
    change_account(lambda account: account.with_member(Member("dana", ("github:dee",))))
    task = "Mend github.com/Acme/App/issues/12 for @Dee."
    session = await sessions.run(task=task)
    (saved,), (episode,) = await entries(memory, Task), await episodes_of(memory)
    assert saved.entry == Task(
        text=task,
        session=session.record.id,
        state="done",
        result="Finished.",
        attachments=("github:acme/app#12",),
        people=("dana",),
    )
    assert episode.subject == f"session-{session.record.id}"
    assert episode.value == f"{task} → done: Finished."
    assert episode.details == {"outcome": "done", "messages": 2, "digest": trace(session)["digest"]}
    assert await is_committed(memory)
    assert len(sessions.helper.lines) == 3


async def test_a_duty_gives_the_title_and_attachments(sessions, memory):
    async def equip(_, equipment, __):
        equipment.title = "Login fails"
        equipment.attachments.append("github:acme/app#1")

    await sessions.run(task=" ".join(f"acme/app#{n}" for n in range(2, 99)), equip=equip)
    (saved,) = await entries(memory, Task)
    assert saved.entry.text == "Login fails"
    assert saved.entry.attachments[:2] == ("github:acme/app#1", "github:acme/app#2")


async def test_a_session_that_goes_on_keeps_one_task_and_one_episode(sessions, memory):
    async with sessions.begin(pay(), {"say": "Paid."}, level=Level.L5) as conversation:
        await conversation.run(Say("Pay."))
        assert [each.entry.state for each in await entries(memory, Task)] == ["needs approval"]
        assert await episodes_of(memory) == []
        await conversation.run(Approve("cli:ann"))
        await conversation.run(Say("Thanks."))
    assert [each.entry.result for each in await entries(memory, Task)] == ["Finished."]
    assert [each.details["messages"] for each in await episodes_of(memory)] == [6]


async def test_a_deleted_task_is_not_made_again(sessions, memory):
    async with sessions.begin(call("record_delete", id="task"), {"say": "Gone."}) as conversation:
        await conversation.run(Say("Work."))
        await conversation.run(Say("More."))
    assert [each.entry.deleted for each in await entries(memory, Task)] == [True]


async def test_what_a_marked_session_leaves_is_marked(sessions, memory):
    await sessions.run(outside="a stranger", confidential=True)
    for each in (*await entries(memory, Task), *await episodes_of(memory)):
        assert (each.origin.outside, each.origin.confidential) == ("a stranger", "--confidential")


async def test_a_commit_that_fails_is_one_notice_and_the_next_covers_it(sessions, memory, helper):
    alice = helper.wallets.load("alice")
    await helper.client.send(alice, Suspend(helper.agent))
    async with sessions.begin({"say": "One."}) as conversation:
        for said in ("Work.", "More."):
            assert (await conversation.run(Say(said))).status is Status.DONE
    (notice,) = sessions.notices
    assert "a later commit will cover it" in notice
    assert not await is_committed(memory)
    await helper.client.send(alice, Resume(helper.agent))
    await sessions.run()
    assert await is_committed(memory)
    assert len(await episodes_of(memory)) == 2


async def test_a_stopped_run_has_an_episode_and_sends_nothing(sessions, memory):
    async def equip(conversation, equipment, _):
        async def stop():
            conversation.stop()

        equipment.before_step.append(stop)

    await sessions.run(equip=equip)
    assert [each.details["outcome"] for each in await episodes_of(memory)] == ["stopped"]
    assert (await memory.head()).size == 0


async def test_the_next_run_records_a_session_that_died_at_its_end(sessions, memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Keeper, "after_run", die)
        with pytest.raises(Died):
            await sessions.run(task="First.")
    assert await episodes_of(memory) == []
    for _ in range(2):
        await sessions.run(task="Later.")
    values = sorted(each.value for each in await episodes_of(memory))
    assert values == ["First. → done: Finished.", *["Later. → done: Finished."] * 2]


async def test_one_that_died_before_its_end_is_interrupted(sessions, memory):
    async def equip(_, equipment, __):
        equipment.before_step.append(die)

    with pytest.raises(Died):
        await sessions.run(equip=equip)
    await sessions.run()
    first, second = await entries(memory, Task)
    assert (first.entry.state, second.entry.state) == ("interrupted", "done")
    assert await memory.read(lambda log: episodes.latest(log, first.entry.session)) is None
    assert len(await memory.read(lambda log: record.history(log, first))) == 2
