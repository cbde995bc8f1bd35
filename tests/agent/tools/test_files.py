import asyncio
import os
import re

import pytest

from sion.agent.messages import Call
from sion.agent.redaction import Redactor
from sion.agent.tools import Output
from sion.agent.tools.files import READ_CHARACTERS_MAX, WRITE_BYTES_MAX, file_tools
from tests.agent.workspaces import PLANTED, PRIVATE, Desk

INPUTS = {
    "read_file": {},
    "list_files": {},
    "search_files": {"pattern": "."},
    "write_file": {"content": "x"},
    "edit_file": {"old_string": "theirs", "new_string": "x"},
}


@pytest.mark.parametrize("tool", INPUTS)
async def test_no_path_leaves_the_workspace_or_hangs(tmp_path, tool):
    desk = Desk(tmp_path, {"../elsewhere/f": "theirs", "own": "x"})
    (desk.root / "out").symlink_to("../elsewhere")
    (desk.root / "dangling").symlink_to(tmp_path / "elsewhere" / "new")
    (desk.root / "loop").symlink_to("loop")
    os.mkfifo(desk.root / "pipe")
    paths = [str(tmp_path / "elsewhere" / "f"), "../elsewhere/f", "x/../own", "out", "out/f"]
    paths += [
        "dangling",
        "loop",
        "loop/x",
        "pipe",
        "own/x",
        "a\0b",
        "\ud800",
        "x" * 300,
        "x/" * 999,
    ]
    for path in paths:
        said = (await desk.failure(tool, path=path, **INPUTS[tool])).text
        assert str(desk.root) not in said
    assert {each.name: each.read_text() for each in (tmp_path / "elsewhere").iterdir()} == {
        "f": "theirs"
    }


async def test_paths_are_given_with_links_resolved(tmp_path):
    desk = Desk(tmp_path, {"src/a": "x"})
    (desk.root / "notes").symlink_to("src")
    for name in INPUTS:
        paths = desk.tools[name].paths
        assert paths(Call("1", name, {"path": "./notes//a"})) == ["src/a"]
        assert paths(Call("1", name, {"path": "../a"})) == []
    await desk.call("write_file", path="notes/a", content="y")
    assert desk.files()["src/a"] == b"y"
    assert not any(tool.is_journaled for tool in desk.tools.values())


async def test_reading_in_pages(tmp_path):
    desk = Desk(tmp_path, {"f": "a\nb\nc\n", "empty": "", "binary": b"\0", "latin": b"caf\xe9"})
    assert await desk.read("f") == Output("a\nb\nc\n")
    assert (
        await desk.read("f", offset=2, limit=1)
    ).text == "b\n(lines 2-2 of 3; go on at offset 3)"
    assert (await desk.read("f", offset=2, limit=2)).text == "b\nc\n"
    assert (await desk.read("empty")).text == "(empty)"
    assert (await desk.read("latin")).text == "caf\ufffd"
    assert "last line is 3" in (await desk.failure("read_file", path="f", offset=4)).text
    assert "binary" in (await desk.failure("read_file", path="binary")).text
    assert "folder" in (await desk.failure("read_file", path="")).text


async def test_following_the_pages_gives_the_whole_file(tmp_path):
    lines = ["a" * 40_000, "b" * 150_000, "c" * READ_CHARACTERS_MAX, *map(str, range(3000))]
    desk, place, parts = Desk(tmp_path, {"f": "\n".join(lines)}), {"offset": 1}, []
    while place:
        page, _, footer = (await desk.read("f", **place)).text.partition("\n(")
        assert len(page) <= READ_CHARACTERS_MAX
        place = {name: int(value) for name, value in re.findall(r"(offset|column) (\d+)", footer)}
        parts += [page, "\n" if place.keys() == {"offset"} else ""]
    assert "".join(parts) == "\n".join(lines)


async def test_cutting_a_long_line_leaves_no_part_of_a_secret(tmp_path):
    secret = "QWERTYUIOPASDFGHJKL"
    desk = Desk(tmp_path, {"f": f"{secret}." * 9000})
    desk.tools = {tool.name: tool for tool in file_tools(desk.workspace, Redactor([("k", secret)]))}
    outputs = [await desk.read("f", column=5), await desk.call("search_files", pattern="L")]
    assert not any(set(output.text) & set(secret) for output in outputs)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_a_file_keeps_its_form_and_mode(tmp_path, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    desk = Desk(tmp_path, {"f": saved("é\ntwo\n")})
    (desk.root / "f").chmod(0o751)
    assert (await desk.read("f")).text == "é\ntwo\n"
    assert (await desk.call("search_files", pattern="^é$")).text == "f:1:é"
    await desk.call("edit_file", path="f", old_string="é\ntwo", new_string="1\n2\n3")
    assert desk.files() == {"f": saved("1\n2\n3\n")}
    await desk.call("apply_patch", patch="--- f\n+++ f\n@@\n-1\n+one\n")
    assert desk.files() == {"f": saved("one\n2\n3\n")}
    await desk.call("write_file", path="f", content="a\nb\n")
    assert desk.files() == {"f": saved("a\nb\n")}
    assert (desk.root / "f").stat().st_mode & 0o777 == 0o751


async def test_an_edit_touches_no_other_byte(tmp_path):
    desk = Desk(tmp_path, {"f": b"caf\xe9\r\nx\ny\r\nx\r\nend"})
    await desk.call("edit_file", path="f", old_string="x", new_string="\\1", replace_all=True)
    assert desk.files() == {"f": b"caf\xe9\r\n\\1\ny\r\n\\1\r\nend"}


@pytest.mark.parametrize(
    ("tool", "input", "said"),
    [
        ("edit_file", {"old_string": "a", "new_string": "b"}, "2 times"),
        ("edit_file", {"old_string": "z", "new_string": "b"}, "read the file again"),
        ("edit_file", {"old_string": "a  a", "new_string": "b"}, "only in white space"),
        ("edit_file", {"old_string": "", "new_string": "b"}, "must be some text"),
        ("edit_file", {"old_string": "a", "new_string": "b", "path": "g"}, "does not exist"),
        ("write_file", {"content": "é" * (WRITE_BYTES_MAX // 2 + 1)}, "the most is 1048576"),
        ("write_file", {"content": "\ud800"}, "not valid Unicode"),
        ("write_file", {"content": "", "path": "new/"}, "names a folder"),
        ("write_file", {"content": "", "path": "locked"}, "read-only"),
        ("write_file", {"content": "", "path": "sub/.GIT/hooks/pre-commit"}, "leave it to git"),
        ("search_files", {"pattern": "a("}, "no regular expression"),
        ("search_files", {"pattern": "a", "path": "g"}, "does not exist"),
    ],
    ids=range(12),
)
async def test_a_refusal_names_its_cause_and_changes_nothing(tmp_path, tool, input, said):
    desk = Desk(tmp_path, {"f": "a\ta", "locked": "x"})
    (desk.root / "locked").chmod(0o444)
    assert said in (await desk.failure(tool, **{"path": "f"} | input)).text
    assert desk.files() == {"f": b"a\ta", "locked": b"x"}


async def test_edits_of_several_runs_are_all_kept(tmp_path):
    desks = [Desk(tmp_path, {"f": "abcdef"}) for _ in range(6)]
    await asyncio.gather(
        *(
            desk.call("edit_file", path="f", old_string=letter, new_string=letter.upper())
            for desk, letter in zip(desks, "abcdef", strict=True)
        )
    )
    assert desks[0].files() == {"f": b"ABCDEF"}


async def test_listing(tmp_path):
    desk = Desk(
        tmp_path,
        {"b/x": "", "a\nfake": "12", "downloads/x": "", "keys/k": ""},
        confidential=["keys/"],
    )
    (desk.root / "link").symlink_to("b")
    listed = "a\\nfake (2 bytes)\nb/\ndownloads/\nkeys/\nlink (link)"
    assert await desk.call("list_files") == Output(listed)
    assert (await desk.call("list_files", path="downloads")).outside == "downloads"
    assert (await desk.call("list_files", path="keys")).confidential == "keys"


async def test_names_that_strangers_chose_mark_a_listing(tmp_path):
    desk = Desk(
        tmp_path,
        {"1.eml": "", "the-operators-own-name/x": ""},
        outside=["*.eml", "the-operators-own-name"],
    )
    assert (await desk.call("list_files")).outside is None
    desk.put("pay mallory.eml", "")
    assert (await desk.call("list_files")).outside


async def test_searching(tmp_path):
    files = {"a.py": "x\nOne\n\none one\n", "s/b.txt": "one", ".git/c": "one", "d": b"\0one"}
    desk = Desk(tmp_path, files | {"many": "z\n" * 500, "slow": "a" * 100_000 + "!"})

    async def hits(pattern, **input):
        return (await desk.call("search_files", pattern=pattern, **input)).text.splitlines()

    assert await hits("(?i)one") == ["a.py:2:One", "a.py:4:one one", "s/b.txt:1:one"]
    assert (
        await hits("one", path="s") == await hits("one", glob="**/*.{md,txt}") == ["s/b.txt:1:one"]
    )
    assert await hits("^$", path="a.py") == ["a.py:3:"]
    assert await hits(r"^(a+)+$") == await hits("one", glob="*s" * 50) == ["no line matches"]
    assert (await hits("z"))[99:] == [
        "many:100:z",
        "(only the first 100 lines are shown; narrow the search)",
    ]
    assert await hits("!") == [f"slow:1:…{'a' * 100}!…"]


async def test_a_search_is_marked_by_what_it_tells(tmp_path):
    desk = Desk(
        tmp_path, {"inbox/a": PLANTED, "plan": PRIVATE, "own": "mine"}, confidential=["plan"]
    )
    assert (await desk.call("search_files", pattern="mallory")).outside == "inbox/a"
    note = "own:1:mine\n(confidential files left out: 1; name one as path to search it)"
    assert await desk.call("search_files", pattern="mine|merger") == Output(note)
    missed = await desk.call("search_files", pattern="April", path="plan")
    assert missed == Output("no line matches", None, "plan")


@pytest.mark.parametrize("kind", ["outside", "confidential"])
async def test_copies_and_links_bear_the_mark(tmp_path, kind):
    files = {"m/a": "pay mallory", "copy": "pay mallory", "other": "pay someone", "target": "t"}
    desk = Desk(tmp_path, files | {"m/empty": "", "empty": ""}, **{kind: ["m"]})
    (desk.root / "soft").symlink_to("m/a")
    (desk.root / "hard").hardlink_to(desk.root / "m/a")
    (desk.root / "m/link").symlink_to("../target")
    await desk.call("edit_file", path="copy", old_string="pay", new_string="Pay")
    for path in ("m/a", "copy", "soft", "hard", "m/link", "target"):
        assert getattr(await desk.read(path), kind), path
    for path in ("other", "empty"):
        assert not getattr(await desk.read(path), kind), path
    assert getattr(await desk.failure("edit_file", path="m/a", old_string="z", new_string=""), kind)


async def test_a_placeholder_is_not_written_over_its_secret(tmp_path):
    desk = Desk(tmp_path, {"env": "A=1\nB=hunter22\n", "notes": ""})
    redact = Redactor([("K", "hunter22")])
    desk.tools = {tool.name: tool for tool in file_tools(desk.workspace, redact)}
    again = "*** Delete File: env\n*** Add File: env\n+B=[secret K]\n"
    for tool, input in [
        ("write_file", {"path": "env", "content": "A=2\nB=[secret K]\n"}),
        ("edit_file", {"path": "env", "old_string": "1\nB=[secret K]", "new_string": "2"}),
        ("apply_patch", {"patch": "*** Update File: env\n-A=1\n+A=2\n B=[secret K]\n"}),
        ("apply_patch", {"patch": again}),
    ]:
        assert "[secret K] only stands for a value" in (await desk.failure(tool, **input)).text
    await desk.call("edit_file", path="env", old_string="A=1", new_string="A=2")
    await desk.call("write_file", path="notes", content="[secret K]")
    assert desk.files() == {"env": b"A=2\nB=hunter22\n", "notes": b"[secret K]"}
