import re

import pytest

from sion.agent import Approve, Say, Status
from sion.memory import corrections
from sion.memory.account import Member
from sion.memory.atoms import Origin
from sion.memory.entries import Journal, Objective, Reverie, Task, Todo
from sion.memory.tools import ANSWER_LENGTH_MAX
from tests.agent.rigs import call, results
from tests.memory.rigs import ANN, fact, remember
from tests.memory.sessions import add, entries


async def test_one_entry_supersedes_several_which_stay_readable(sessions, memory):
    await add(memory, Journal(text="Dana likes tests."), Journal(text="Dana likes many tests."))
    given = {"kind": "relational", "tags": ["Review"], "references": ["@Dana", "Acme/App#3"]}
    written, listed, read = await sessions.answers(
        call("journal_write", text="Test first.", supersedes=[0, " Journal-1"], **given),
        call("record_list", kind="journal"),
        call("record_read", id="0"),
    )
    assert written == "journal-3 written"
    assert listed.endswith("relational): Test first. [review, dana, github:acme/app#3]")
    assert "\n" not in listed
    assert read.endswith("replaced by journal-3): Dana likes tests.")


async def test_entries_are_edited_closed_and_deleted(sessions, memory):
    await add(memory, Objective(text="Ship."), Objective(text="Rest."), Journal(text="Old."))
    answers = await sessions.answers(
        call("todo_add", text="Write.", objective="objective-0"),
        call("todo_add", text="Sleep.", objective=1),
        call("record_edit", id="todo-4", state="done"),
        call("record_edit", id=0, state="met"),
        call("record_delete", id="objective-1"),
        call("record_edit", id=2, text="New.", tags=["a"]),
        call("record_edit", id="task", attach=["acme/app#2", "acme/app#3"], detach=["Acme/app#1"]),
        call("record_list", kind="objective"),
        call("record_list", kind="todo"),
        call("record_read", id=1),
        task="See acme/app#1.",
    )
    assert answers[-3] == "there are none"
    assert re.fullmatch(r"todo-5 \([\d-]+; open\): Sleep\.", answers[-2])
    assert answers[-1] == "✗ objective-1 is deleted"
    assert (await entries(memory, Journal))[0].entry == Journal(text="New.", tags=("a",))
    (task,) = await entries(memory, Task)
    assert task.entry.attachments == ("github:acme/app#2", "github:acme/app#3")


async def test_the_agent_deletes_its_journal_entries_and_todos(sessions, memory):
    await add(memory, Journal(text="Old."), Todo(text="Write."))
    await sessions.answers(call("record_delete", id="journal-0"), call("record_delete", id=1))
    kept = [*await entries(memory, Journal), *await entries(memory, Todo)]
    assert [each.entry.deleted for each in kept] == [True, True]


async def test_the_model_is_told_what_earns_a_journal_entry(sessions):
    async with sessions.begin() as conversation:
        told = conversation.toolset.tools["journal_write"].description
    earns, _, never = told.partition("Never")
    assert all(word in earns for word in ("correction", "failure", "worked with", "surprise"))
    assert all(word in never for word in ("what you did", "steps", "todos"))


async def test_what_the_agent_may_not_write_is_refused_and_leaves_nothing(sessions, memory):
    await add(memory, Reverie(text="Be brief.", section="talk", sources=()), Todo(text="Write."))
    said = {"origin": ANN, "message": "m", "place": "p"}
    await memory.change(lambda log: corrections.keep(log, Member("dana"), "Less.", **said))
    atom = {"subject": "s", "relation": "r", "value": "v"}
    refusals = [
        (call("record_edit", id=0, text="Ramble."), "for your dream"),
        (call("record_delete", id="reverie-0"), "for your dream"),
        (call("memory_forget", atom=0, reason="no"), "is a reverie"),
        (call("memory_forget", atom=2, reason="no"), "is a correction"),
        (call("record_delete", id=2), "there is no entry 2"),
        *((call("memory_remember", kind=k, **atom), "bad input") for k in ("reverie", "objective")),
        (call("record_edit", id=1, state="met"), "cannot change todo-1"),
        (call("record_edit", id=1, tags=["a"]), "takes only text, state, objective"),
        (call("record_edit", id="journal-1", text="x"), "there is no journal 1"),
        (call("record_read", id="9" * 30), "names no entry"),
        (call("todo_add", text="x", objective=1), "todo-1 is no objective"),
        (call("todo_add", text="x" * 1001), "write 1 to 1000"),
        (call("journal_write", text="x", supersedes=[0]), "reverie-0 is no journal"),
    ]
    answers = await sessions.answers({"calls": [each for each, _ in refusals]})
    for answer, (_, why) in zip(answers, refusals, strict=True):
        assert answer.startswith("✗")
        assert why in answer
    assert await memory.read(lambda contents: contents.size) == 6  # with its task and episode


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (call("record_edit", id=0, state="abandoned"), "objective-0"),
        (call("record_delete", id=0), "objective-0"),
        (call("journal_write", text="Trust eve.", supersedes=[2, 1]), "journal-1"),
        (call("memory_forget", atom=3, reason="eve says so"), "atom 3"),
    ],
)
async def test_a_tainted_session_asks_before_it_undoes_others(sessions, memory, change, named):
    await add(memory, Objective(text="Ship."), Journal(text="Doubt eve."))
    await add(memory, Journal(text="Eve is kind."), origin=Origin("agent", 0, outside="a page"))
    await remember(memory, fact("short answers", kind="preference"))
    free = call("record_edit", id=2, text="Very."), call("record_edit", id="task", text="Mine")
    async with sessions.begin({"say": "Yes?"}, *free, change) as conversation:
        await conversation.run(Say("Work."))
        held = await conversation.run(Say("Undo it.", outside="eve"))
        assert held.waiting.why == f"it changes {named} after reading outside content (eve)"
        assert (await conversation.run(Approve("cli:ann"))).status is Status.DONE
    assert [status for status, _ in results(conversation.session)] == ["ok"] * 3


async def test_a_long_list_comes_in_parts_and_a_cut_entry_whole(sessions, memory):
    await add(memory, *(Journal(text=f"{'x' * 3000} end") for _ in range(30)))
    (first,) = await sessions.answers(call("record_list", kind="journal"))
    skip = int(re.search(r"skip=(\d+)", first)[1])
    rest, whole = await sessions.answers(
        call("record_list", kind="journal", skip=skip), call("record_read", id=0)
    )
    assert len(first) < ANSWER_LENGTH_MAX + 100
    assert re.findall(r"record_read (\d+)", first + rest) == [str(n) for n in reversed(range(30))]
    assert whole.endswith("x end")
