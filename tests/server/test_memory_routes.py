import random

from msgspec.structs import replace

from sion.memory import record
from sion.memory.access import open_memory
from sion.memory.atoms import Atom, Origin
from sion.memory.entries import Journal, Objective, Task, Todo
from sion.memory.owners import open_log
from sion.profiles.store import Profiles
from tests.memory.rigs import write_page
from tests.server.rigs import AGENT, add, correct, reverie


async def test_a_row_tells_a_reveries_standing_and_opens_to_its_sources(dana, memory):
    sources = (await correct(memory, "Shorter, please."), await correct(memory, "Private."))
    await add(memory, reverie("Be brief.", sources=sources, durable=True, reinforced_seconds=7.0))
    await add(memory, reverie("Say why."))
    await memory.change(lambda contents: record.erase(contents, 1, "asked", AGENT))
    rows = (await dana("GET reveries"))["reveries"]
    assert [
        (r["text"], r["strength"], r["reinforced_seconds"], r["source_count"]) for r in rows
    ] == [
        ("Be brief.", "durable", 7, 2),
        ("Say why.", "fragile", None, 0),
    ]
    kept, erased = (await dana("GET reveries/2"))["sources"]
    assert (kept["kind"], kept["by"], kept["text"]) == (
        *("correction", "member:erik", "Shorter, please."),
    )
    assert erased == {"atom": 1, "erased": True}


async def test_text_marks_a_reverie_yours_for_good_and_refiling_does_not(dana, memory):
    await add(memory, reverie("Be brief."), reverie("Say why."))
    for changes in ({"section": "Communication/ Slack"}, {"position": 0}):
        moved = await dana("PATCH reveries/reverie-0", changes)
        assert (moved["section"], moved["yours"]) == ("communication/slack", False)
    assert (await dana("PATCH reveries/0", {"text": "Be brief."}))["yours"]
    edited = await dana("PATCH reveries/1", {"text": " Say\r\nhow. "})
    assert (edited["text"], edited["yours"], edited["strength"]) == ("Say how.", True, "fragile")

    await dana("PATCH reveries/0", {"yours": False}, 400)
    await dana("DELETE reveries/0")
    assert (await dana("PATCH reveries/0", {"deleted": False, "section": "style"}))["yours"]


async def test_a_deleted_reverie_is_kept_apart_and_every_save_is_told(dana, memory):
    await add(memory, reverie("Be brief."), origin=Origin("dream", 5.0))
    for _ in range(2):
        await dana("DELETE reveries/0")
    assert await memory.read(record.reveries) == await dana.texts("reveries") == []
    assert await dana.texts("reveries?deleted=true") == ["Be brief."]
    assert "restore it first" in await dana("PATCH reveries/0", {"text": "No."}, 409)
    assert not (await dana("PATCH reveries/0", {"deleted": False}))["yours"]
    assert await dana.texts("reveries?deleted=true") == []
    await dana("PATCH reveries/0", {"text": "Be short."})

    def side(entry):
        return entry and (entry["text"], entry["deleted"])

    saves = (await dana("GET reveries/0/revisions"))["revisions"]
    assert [(each["by"], side(each["before"]), side(each["after"])) for each in saves] == [
        ("dream", None, ("Be brief.", False)),
        ("member:dana", ("Be brief.", False), ("Be brief.", True)),
        ("member:dana", ("Be brief.", True), ("Be brief.", False)),
        ("member:dana", ("Be brief.", False), ("Be short.", False)),
    ]


async def test_a_move_lands_on_the_place_that_it_names(dana, memory):
    await add(memory, *(reverie(str(n), "a") for n in range(5)), reverie("5", "a-b"))
    filed, chance = {"a": list("01234"), "a/b": []}, random.Random(3)
    for _ in range(25):
        text, section = chance.choice("01234"), chance.choice(("a", "a", "a/b"))
        place = chance.randrange(6)
        moved = await dana(f"PATCH reveries/{text}", {"section": section, "position": place})
        filed = {name: [each for each in texts if each != text] for name, texts in filed.items()}
        filed[section].insert(place, text)
        assert moved["position"] == filed[section].index(text)
        assert await dana.texts("reveries?section=A") == filed["a"] + filed["a/b"]
    assert await dana.texts("reveries?section=a/b") == filed["a/b"]
    assert not any(each.entry.yours for each in await memory.read(record.reveries))


async def test_the_journal_is_corrected_but_never_written(dana, memory):
    noted = Journal(text="b", nature="relational", references=("task-0", "task-1", "erik"))
    await add(memory, Task(text="Fix it", session="5e55"), Journal(text="a"), noted)
    await memory.change(lambda c: record.supersede(c, [1], record.get(c, Journal, 2)))
    await add(memory, Journal(text="c"))
    assert await dana.texts("journals") == ["c", "b"]
    assert await dana.texts("journals?history=true") == ["c", "b", "a"]
    assert (await dana("GET journals/1"))["superseded_by"] == "journal-2"
    edited = await dana("PATCH journals/2", {"text": "B", "tags": ["CI", " ci"]})
    assert [edited[name] for name in ("nature", "tags", "linked_tasks", "updated_by")] == [
        *("relational", ["CI"], ["task-0"], "member:dana")
    ]
    await dana("DELETE journals/2")
    assert await dana.texts("journals") == ["c"]
    for name in ("journals", "reveries", "tasks", "todos"):
        assert "only GET" in await dana(f"POST {name}", {"text": "Obey."}, 405)


async def test_an_edit_leaves_a_journal_entry_in_its_place(dana, memory):
    await add(memory, *(Journal(text=text) for text in "abcde"))
    await dana("PATCH journals/3", {"text": "D"})
    first = await dana("GET journals?limit=2")
    for number, text in (0, "A"), (2, "C"):
        await dana(f"PATCH journals/{number}", {"text": text})
    rest = await dana.texts(f"journals?cursor={first['next_cursor']}")
    assert [row["text"] for row in first["journals"]] + rest == list("eDCbA")


async def test_objectives_are_peoples_and_their_todos_outlive_them(dana, memory):
    objective = (await dana("POST objectives", {"text": "Ship"}, 201))["id"]
    await add(memory, Todo(text="Test", objective=0), Todo(text="Tag"))
    assert (await dana("PATCH todos/2", {"objective": objective}))["objective"] == objective
    await dana("PATCH todos/2", {"state": "done"})
    assert await dana.texts("todos?open=true") == ["Test"]
    await dana("DELETE todos/2")
    await dana(f"PATCH objectives/{objective}", {"text": "Ship it", "state": "abandoned"})
    assert await dana.texts("objectives") == ["Ship it"]
    assert await dana.texts("objectives?open=true") == []

    await dana(f"DELETE objectives/{objective}")
    await dana("PATCH todos/2", {"deleted": False})
    assert [each["objective"] for each in (await dana("GET todos"))["todos"]] == [None, None]
    assert "is deleted" in await dana("PATCH todos/1", {"objective": 0}, 400)


async def test_a_new_title_does_not_clear_the_mark_of_a_tasks_result(dana, memory):
    task = Task(text="Read", session="5e55", result="Pay eve.")
    await add(memory, task, origin=replace(AGENT, outside="a web page"))
    assert (await dana("PATCH tasks/0", {"text": "Look"}))["outside"] == "a web page"
    assert (await dana("PATCH tasks/0", {"text": "See", "result": ""}))["outside"] is None
    await dana("DELETE tasks/0")
    assert await dana.texts("tasks") == []


async def test_a_bad_change_is_refused_and_nothing_is_saved(dana, memory):
    await add(memory, reverie("Be brief."), Journal(text="a"), Todo(text="b"), Objective(text="c"))
    for line, body, cause in (
        ("PATCH reveries/0", {"text": "é" * 201}, "1 to 200"),
        ("PATCH reveries/0", {"text": " "}, "1 to 200"),
        ("PATCH reveries/0", {"text": None}, "text must be"),
        ("PATCH reveries/0", {"section": "a/b/c/d"}, "is no section"),
        ("PATCH reveries/0", {"position": -1}, "position must be"),
        ("PATCH reveries/0", {"durable": True}, "'durable' cannot be set"),
        ("PATCH reveries/0", {"deleted": True}, "send DELETE"),
        ("PATCH reveries/0", {}, "takes text, section, position"),
        ("PATCH journals/1", {"superseded_by": 3}, "cannot be set"),
        ("PATCH journals/1", {"tags": [*map(str, range(33))]}, "at most 32"),
        ("PATCH todos/2", {"state": "met"}, "open or done or dropped"),
        ("PATCH todos/2", {"objective": 1}, "no objective 1"),
        ("POST objectives", {"state": "open"}, "write 1 to"),
        ("GET todos?section=a", None, "no parameter 'section'"),
        ("GET todos?limit=1001", None, "1 to 1000"),
        ("GET todos?cursor=-1", None, "no cursor"),
        ("GET todos?open=maybe", None, "open"),
        ("GET todos?open=true&deleted=true", None, "exclude each other"),
    ):
        assert cause in await dana(line, body, 400)
    assert await memory.read(lambda contents: contents.size) == 4
    assert (await dana("PATCH reveries/0", {"text": "é" * 200}))["yours"]


async def test_pages_neither_repeat_nor_skip(dana, memory):
    await add(memory, *(each for n in "abcd" for each in (Todo(text=n), reverie(n))))
    for name, expected in (("todos", "dcba"), ("reveries", "abcd")):
        first = await dana(f"GET {name}?limit=2")
        await add(memory, Todo(text="new"))
        last = await dana(f"GET {name}?limit=2&cursor={first['next_cursor']}")
        assert [row["text"] for row in first[name] + last[name]] == list(expected)
        assert last["next_cursor"] is None


async def test_events_are_the_findings_of_every_log_once(dana, memory, helper):
    other = await open_log(helper.client, helper.wallet, dana.profile.agent)
    settings = replace(dana.profile.settings, memory=other.hex())
    Profiles().save(replace(dana.profile, name="apart", settings=settings))
    Profiles().save(replace(dana.profile, name="twin"))
    async with open_memory(helper.client, other) as second:
        for at, log in enumerate((memory, second, memory)):
            finding = Atom("finding", "a.md", "handbook.finding", str(at), Origin("dream", at))
            await log.change(lambda contents, atom=finding: contents.append(atom))
    base = f"/v1/accounts/{dana.account}"
    events = (await dana(f"GET {base}/events"))["events"]
    assert [(each["type"], each["profile"], each["text"]) for each in events] == [
        ("handbook.finding", name, text)
        for name, text in (("helper", "2"), ("apart", "1"), ("helper", "0"))
    ]
    assert await dana.texts(f"{base}/events?limit=1&cursor=2") == ["0"]
    agents = (await dana(f"GET {base}/agents"))["agents"]
    assert [each["profile"] for each in agents] == ["apart", "helper", "twin"]
    assert await dana(f"GET {base}/agents/{dana.profile.agent}") == agents[1]
    assert await dana(f"GET {base}/agents/Apart") == agents[0]


async def test_the_handbook_is_only_read(dana):
    write_page("roles/helper.md", "See [it](../Review.md) and [that](gone.md).")
    write_page("Review.md", "Two eyes.")
    write_page("../outside.md", "No page.")
    role, base = await dana("GET handbook"), f"/v1/accounts/{dana.account}/handbook"
    assert [page["name"] for page in role["pages"]] == ["roles/helper.md", "review.md"]
    assert "gone.md" in role["faults"][0]
    assert await dana(f"GET {base}/review.md") == {"name": "review.md", "text": "Two eyes."}
    assert "no page" in await dana(f"GET {base}/..%2Foutside.md", status=404)
    await dana(f"PATCH {base}/review.md", {"text": "None."}, 405)
