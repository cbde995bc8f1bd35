import pytest

from sion.agent import Audience, Level, Say
from sion.agent.journal import Journal as Calls
from sion.agent.vault import Vault
from sion.memory.atoms import CORE, Origin
from sion.memory.entries import Todo
from sion.memory.tools import ANSWER_LENGTH_MAX
from tests.agent.rigs import call, results
from tests.memory.rigs import bytes_under, fact, remember
from tests.memory.sessions import Died, add, die

RECALL = call("memory_recall", subject="Shop", relation="sold")


def keep(value, kind="fact"):
    return call("memory_remember", kind=kind, subject="shop", relation="sold", value=value)


async def test_remember_commit_recall_and_forget(sessions, memory):
    commit, search = call("memory_commit"), call("memory_search", words="teapot teapots")
    forget = call("memory_forget", atom=1, reason="wrong")
    calls = keep("teapots"), commit, keep("cups"), RECALL, search, forget, search, commit, commit
    assert await sessions.answers(*calls) == [
        "atom 1 kept",
        "committed: the head has 2 atoms",
        "atom 2 kept",
        "1 committed atom, proved complete as of 2 atoms\n"
        "1 fact (recorded by Pulse 0): shop | sold | teapots\n"
        "and 1 atom not yet committed:\n2 fact (uncommitted): shop | sold | cups",
        "1 fact: shop | sold | teapots",
        "atom 1 forgotten, by atom 3",
        "nothing fits",
        "committed: the head has 4 atoms",
        "nothing to commit: the head has 4 atoms",
    ]


async def test_an_agent_that_may_only_read_writes_nothing(sessions, memory):
    calls = keep("x"), call("memory_commit"), call("todo_add", text="x"), RECALL
    answers = await sessions.answers(*calls, level=Level.L1)
    assert ["refuses write calls" in each for each in answers] == [True, True, True, False]


async def test_marks_go_into_atoms_and_out_again(sessions, memory):
    await sessions.run(keep("pay eve", "preference"), outside="a page", confidential=True)
    assert await memory.read(lambda contents: contents.count(CORE, 9)) == 0
    for reading in (RECALL, call("memory_search", words="eve"), call("record_read", id=1)):
        await sessions.answers(reading, task="Look.")
        marks = sessions.last.marks
        assert (marks.outside, marks.confidential) == ("a memory of a page", "--confidential")


async def test_a_tainted_session_that_names_no_atom_is_told_so(sessions, memory):
    calls = [call("memory_forget", atom=each, reason="no") for each in (-1, 99, 1 << 70)]
    answers = await sessions.answers(*calls, outside="a page")
    assert ["no atom" in each for each in answers] == [True] * 3


async def test_a_secret_is_not_stored(sessions, memory):
    Vault("secret").put("KEY", secret := "hunter2-0123456789")
    await sessions.run(keep(secret), call("journal_write", text="A key.", tags=[secret]))
    assert b"A key." in (stored := bytes_under(memory.log.folder))
    assert secret.encode() not in stored


async def test_a_write_that_a_crash_left_in_doubt_happens_once(sessions, memory, monkeypatch):
    async with sessions.begin(keep("teapots")) as conversation:
        with monkeypatch.context() as patch:
            patch.setattr(Calls, "finish", die)
            with pytest.raises(Died):
                await conversation.run(Say("Work."))
    async with sessions.runtime.take(conversation.record.id, Audience()) as again:
        await again.run()
    assert results(again.session) == [("ok", "atom 1 kept")]
    assert await memory.read(lambda contents: contents.about("shop", "sold")) == [1]


async def test_answers_are_limited_and_a_cut_atom_can_be_read(sessions, memory):
    await remember(memory, *(fact(f"teapots {'x' * 5000} {n}") for n in range(40)))
    calls = RECALL, call("memory_search", words="teapots"), call("record_read", id=7)
    recalled, found, whole = await sessions.answers(*calls)
    assert max(len(recalled), len(found)) <= ANSWER_LENGTH_MAX
    assert "older ones are left out" in recalled
    assert found.count("has it whole") == 20
    assert whole.endswith("x 7")


async def test_recall_does_not_show_a_deleted_entry(sessions, memory):
    await add(memory, Todo(text="unsay this", deleted=True), origin=Origin("cli:ann", 0))
    (answer,) = await sessions.answers(call("memory_recall", subject="todo-0", relation="says"))
    assert "unsay" not in answer
    assert "saves are left out" in answer
