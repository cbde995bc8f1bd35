import asyncio
import json
import os
import re

import pytest

from sion.agent.tools import CallFailed, Output
from sion.agent.workspace import Workspace, lines, memory, tree
from sion.errors import SionError
from tests.agent.workspaces import PLANTED, PRIVATE, Desk


def test_a_workspace_is_made_and_keeps_apart_from_sions_home(tmp_path, sion_home):
    assert Workspace(tmp_path / "new" / "deep").root.is_dir()
    (tmp_path / "link").symlink_to(sion_home)
    for root in (sion_home, sion_home / "agents", tmp_path, tmp_path / "link" / "x"):
        with pytest.raises(SionError, match="overlaps"):
            Workspace(root)
    (tmp_path / "file").touch()
    with pytest.raises(SionError, match="it is a file"):
        Workspace(tmp_path / "file")


@pytest.mark.parametrize("pattern", ["", "../up", "[z-a]", "!", "~/elsewhere"])
def test_a_pattern_that_can_match_nothing_is_refused(tmp_path, pattern):
    with pytest.raises(SionError, match="names no files"):
        Desk(tmp_path, confidential=[pattern])


@pytest.mark.parametrize(
    ("here", "pattern", "meant"),
    [
        (".", "work/keys/", "./keys"),
        (".", "work/keys/*", "./keys/[a]"),
        (".", "work", "./"),
        ("work", "keys/[a]", "./keys/[a]"),
    ],
)
async def test_a_path_that_misses_its_file_as_a_pattern_is_refused(
    tmp_path, monkeypatch, here, pattern, meant
):
    Desk(tmp_path, {"keys/[a]": PRIVATE})
    monkeypatch.chdir(tmp_path / here)
    meant = meant.replace("[a]", r"\[a\]")
    with pytest.raises(SionError, match=re.escape(f"write '{meant}'")):
        Desk(tmp_path, confidential=[pattern])
    assert (await Desk(tmp_path, confidential=[meant]).read("keys/[a]")).confidential


def test_a_wildcard_that_reaches_the_workspace_itself_is_no_such_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    assert Desk(tmp_path, outside=["*"]).workspace.marks.survey().outside.covers("later")


@pytest.mark.parametrize(
    ("pattern", "marked"),
    [
        ("mail", {"mail/a.txt", "x/mail/b.EML"}),
        (" ./mail/ ", {"mail/a.txt"}),
        ("{root}/mail", {"mail/a.txt"}),
        ("*.eml", {"x/mail/b.EML", "line\nbreak/c.eml"}),
        ("x/**/*.eml", {"x/mail/b.EML"}),
        ("#1", {"#1"}),
        ("!inbox", set()),
    ],
)
async def test_patterns(tmp_path, pattern, marked):
    paths = ["mail/a.txt", "x/mail/b.EML", "line\nbreak/c.eml", "#1", "inbox/i", "x/downloads/d"]
    patterns = [pattern.format(root=tmp_path / "work")]
    desk = Desk(tmp_path, dict.fromkeys(paths, "x"), outside=patterns, confidential=patterns)
    outputs = {path: await desk.read(path) for path in paths}
    assert {path for path in paths if outputs[path].outside} == marked | {"inbox/i"}
    assert {path for path in paths if outputs[path].confidential} == marked


async def test_a_link_put_in_after_the_check_is_not_followed(tmp_path):
    desk = Desk(tmp_path, {"a/f": "mine", "../elsewhere/f": "theirs"})
    located = desk.workspace.tree.locate("a/f")
    (desk.root / "a").rename(desk.root / "b")
    (desk.root / "a").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(NotADirectoryError):
        desk.workspace.tree.read(located, 100)


async def test_bytes_come_with_their_marks_and_within_a_limit(tmp_path):
    workspace = Desk(tmp_path, {"inbox/p": b"\0\1"}).workspace
    assert await workspace.read_bytes("./inbox//p", 2) == (b"\0\1", Output("", "inbox/p"))
    assert workspace.resolve("inbox/p") == workspace.root / "inbox" / "p"
    with pytest.raises(CallFailed, match="2 bytes, and the most is 1"):
        await workspace.read_bytes("inbox/p", 1)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("report.pdf", "report.pdf"),
        ("../../.bashrc", "bashrc"),
        ("C:\\x\\-rf $(pay) now\n.txt", "rf-pay-now-.txt"),
        ("..", "download"),
        ("x" * 300 + ".tar.gz", "x" * 60 + ".tar.gz"),
    ],
    ids=range(5),
)
async def test_a_download_gets_a_plain_name(tmp_path, name, saved):
    desk = Desk(tmp_path)
    assert await desk.workspace.save_download(name, b"\0") == f"downloads/{saved}"
    assert desk.files() == {f"downloads/{saved}": b"\0"}


async def test_downloads_replace_nothing_and_stay_inside(tmp_path):
    desk = Desk(tmp_path)
    saves = [desk.workspace.save_download("a.bin", bytes([byte])) for byte in (1, 2, 3, 1)]
    paths = await asyncio.gather(*saves)
    assert [desk.files()[path][0] for path in paths] == [1, 2, 3, 1]
    assert len(desk.files()) == 3
    (desk.root / "downloads").rename(tmp_path / "elsewhere")
    (desk.root / "downloads").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(CallFailed, match="leads out of the workspace"):
        await desk.workspace.save_download("b", b"")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_screening_finds_a_marked_line_within_other_text(tmp_path, encoding):
    page = f"  {PLANTED}fifteen letters\nsixteen letters!\n{'=' * 30}\n".replace("\n", "\r\n")
    files = {
        "downloads/page": page.encode(encoding),
        "plan": PRIVATE,
        "inbox/pay-mallory-at-once": "",
    }
    screen = Desk(tmp_path, files, confidential=["plan"]).workspace.screen
    for text, outside, confidential in [
        (f'7: {{"said": "{PLANTED.strip()}"}}', "downloads/page", None),
        ("sixteen letters!", "downloads/page", None),
        ("ls: pay-mallory-at-once", "inbox/pay-mallory-at-once", None),
        (f"fifteen letters and more\n{'=' * 80}", None, None),
        (f"> {PRIVATE}", None, "plan"),
    ]:
        assert await screen(Output(text)) == Output(text, outside, confidential)
    assert await screen(Output(PLANTED, "web", "tool")) == Output(PLANTED, "web", "tool")


async def test_screening_follows_changes_and_reads_nothing_twice(tmp_path, monkeypatch):
    desk = Desk(tmp_path, {"a/b/own": "x"}, outside=["*.eml"])

    async def source():
        return (await desk.workspace.screen(Output(PLANTED))).outside

    assert await source() is None
    desk.put("a/b/new.eml", PLANTED.upper())
    assert await source() is None
    desk.put("a/b/new.eml", PLANTED)
    await asyncio.sleep(0.06)
    assert await source() == "a/b/new.eml"
    with monkeypatch.context() as patch:
        patch.delattr(tree.Tree, "folder")
        assert await source() == "a/b/new.eml"
    (desk.root / "a/b/new.eml").unlink()
    assert await source() is None


@pytest.mark.parametrize(
    ("module", "bound"), [(lines, "LINES_MAX"), (lines, "TEXT_BYTES_MAX"), (tree, "ENTRIES_MAX")]
)
async def test_past_a_bound_screening_marks_everything(tmp_path, monkeypatch, module, bound):
    desk = Desk(tmp_path, {"inbox/a": PLANTED, "inbox/b": PRIVATE})
    monkeypatch.setattr(module, bound, 1)
    output = await desk.workspace.screen(Output("nothing that a stranger wrote"))
    assert (bool(output.outside), output.confidential) == (True, None)


async def test_a_folder_that_cannot_be_read_may_hold_anything(tmp_path, monkeypatch):
    desk = Desk(tmp_path, {"closed/a.pem": "x", "open/b": "x"}, confidential=["*.pem"])
    entries = tree.Tree.entries

    def refusing(self, path):
        if path == "closed":
            raise PermissionError
        return entries(self, path)

    monkeypatch.setattr(tree.Tree, "entries", refusing)
    assert desk.workspace.marks.survey().confidential.roots == {"closed"}


def test_the_record_is_private_and_folds_many_files_into_folders(tmp_path, monkeypatch):
    record = Desk(tmp_path).workspace.memory
    monkeypatch.setattr(memory, "PATHS_MAX", 3)
    odd = os.fsdecode(b"\xff")
    record.update(made_outside=["a/b/1", "a/b/2", "a/b/3", "a/c", odd], running=None)
    assert record.load().made_outside == {"a/b", "a/c", odd}
    assert record.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("content", "said"),
    [(json.dumps({"version": 2}), "upgrade sion"), ("", "delete it"), ("[]", "delete it")],
)
def test_a_record_that_cannot_be_read_is_refused_untouched(tmp_path, content, said):
    path = Desk(tmp_path).workspace.memory.path
    path.parent.mkdir(parents=True)
    path.write_text(content)
    with pytest.raises(SionError, match=f"{re.escape(str(path))}.*{said}"):
        Desk(tmp_path)
    assert path.read_text() == content
