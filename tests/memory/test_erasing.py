import pytest

from sion.agent import Say
from sion.memory import erasing, record
from sion.memory.atoms import Atom, of_kind
from sion.memory.entries import Reverie, Task
from tests.memory.rigs import ANN, bytes_under, remember
from tests.memory.sessions import add, entries


@pytest.mark.parametrize(("kind", "deleted"), [("task", False), ("episode", True)])
async def test_a_sessions_task_and_episodes_go_together(sessions, memory, kind, deleted):
    async with sessions.begin({"say": "An okapi."}) as conversation:
        for said in ("Feed the zebra.", "Go on."):
            await conversation.run(Say(said))
    (task,) = await entries(memory, Task)
    await memory.change(lambda contents: record.edit(contents, task, {"deleted": deleted}, ANN))
    number = await memory.read(lambda contents: next(contents.labelled(of_kind(kind))))
    await sessions.run(task="Feed the llama.")
    assert bytes_under(memory.log.folder).count("zebra. →".encode()) == 2

    assert await memory.read(lambda contents: erasing.echoes(contents, number)) is None
    await memory.change(lambda contents: erasing.erase(contents, number, "private", ANN))
    left = bytes_under(memory.log.folder)
    assert [word in left for word in (b"zebra", b"okapi", b"llama")] == [False, False, True]


async def test_what_rests_on_an_erased_atom_or_quotes_it_is_named(sion, memory):
    drawn = Atom("fact", "dana", "is", "unwell", ANN, sources=(0,))
    await remember(memory, "dana has the flu", drawn, "I heard dana has the flu.", "flu", "fluid")
    await add(memory, Reverie(text="Spare Dana.", section="people", sources=(0,)))
    erase = f"memory erase helper {memory.log.id.hex()}"
    done = await sion(f"{erase} 0 private")
    assert done.out == "erased atom 0\n"
    assert done.err.endswith("are not erased: atom 1, atom 2, reverie-5\n")
    assert (await sion(f"{erase} 3 private")).err == ""
    assert "erased already" in (await sion(f"{erase} 0 private", code=1)).err
