import os

import pytest

from sion.agent import Status
from sion.chat import files
from sion.chat.exchange import Upload
from sion.chat.files import Copies
from tests.agent.rigs import call, results
from tests.chat.talking import GUEST, says


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


async def test_files_are_saved_under_safe_new_names_and_reading_one_taints(talk, work):
    reading = call("read_file", path="inbox/a-b-2.txt") | {"when": "inbox/a-b-2.txt (3 bytes)"}
    await talk.hire(reading, *says("Read."), workspace=str(work))
    uploads = [Upload("../../a b.txt", b"one"), Upload("C:\\a]b.txt", b"two"), Upload("..", b"3")]
    uploads.append(Upload("big", bytes(files.FILE_BYTES_MAX + 1)))
    said = await talk("", uploads=tuple(uploads))
    assert said == "File 4 was not kept, since it is over 25 MiB.\n\nRead."
    assert sorted(os.listdir(work / "inbox")) == ["a-b-2.txt", "a-b.txt", "download"]
    assert (await talk.session()).record.marks.outside == "inbox/a-b-2.txt"


async def test_an_inbox_that_links_out_takes_nothing(talk, work, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (work / "inbox").symlink_to(tmp_path / "elsewhere")
    await talk.hire(workspace=str(work))
    assert "could not be saved" in await talk("see", uploads=(Upload("a", b"1"),))
    assert not os.listdir(tmp_path / "elsewhere")


async def test_without_a_workspace_files_are_refused_in_words(talk):
    await talk.hire(call("share_file", path="a"), *says("Hi."))
    alone = await talk.turn("", uploads=(Upload("a", b"1"),))
    assert (alone.status, "no workspace" in alone.said) == (None, True)
    assert await talk("hi", uploads=(Upload("a", b"1"),)) == f"{alone.said}\n\nHi."
    assert "no tool named" in results(await talk.session())[0][1]


async def test_a_shared_file_is_a_copy_that_goes_with_one_answer(talk, work):
    (work / "a.txt").write_text("one")
    sharing = call("share_file", path="a.txt")
    await talk.hire(sharing, sharing, *says("Here.", "No more."), workspace=str(work))
    outcome = await talk.turn("send it", GUEST, number=1)
    (work / "a.txt").write_text("two")
    assert [(each.name, each.read_text()) for each in outcome.files] == [("a.txt", "one")]
    assert (await talk.turn("send it", number=1)).files == outcome.files
    assert (await talk.turn("thanks", number=2)).files == ()


async def test_nothing_leaves_from_outside_the_workspace_or_with_a_secret(
    talk, work, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", "hunter2hunter2")
    (work / ".env").write_text("KEY=hunter2hunter2")
    (outside := tmp_path / "outside").write_text("private")
    (work / "link").symlink_to(outside)
    paths = ("../outside", str(outside), "link", ".env", "absent", ".")
    await talk.hire(*(call("share_file", path=path) for path in paths), workspace=str(work))
    assert (await talk.turn("send")).files == ()
    assert [status for status, _ in results(await talk.session())] == ["failed"] * len(paths)


@pytest.mark.parametrize("path", ["plan.txt", "copy.txt"])
async def test_a_confidential_file_leaves_only_once_approved(talk, work, path):
    for name in ("plan.txt", "copy.txt"):
        (work / name).write_text("We buy the rival in the month of May.\n")
    await talk.hire(
        call("share_file", path=path),
        workspace=str(work),
        confidential_files=("plan.txt",),
        allowances=("share_file",),
    )
    asked = await talk.turn("send")
    assert (asked.status, asked.files) == (Status.NEEDS_APPROVAL, ())
    assert [each.name for each in (await talk.turn("/approve")).files] == [path]


def test_old_copies_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "COPIES_BYTES_MAX", 10)
    copies = Copies(tmp_path / "shared")
    for session, age_seconds in (("expired", files.COPY_SECONDS + 60), ("old", 60), ("new", 0)):
        copies.keep(session, 1, "a", b"1234")
        (path,) = copies.since(session, 0)
        os.utime(path, (path.stat().st_mtime - age_seconds,) * 2)
    assert sorted(os.listdir(copies.folder)) == ["new", "old"]
    copies.keep("newest", 1, "a", b"1234")
    assert sorted(os.listdir(copies.folder)) == ["new", "newest"]
