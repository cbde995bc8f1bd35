import difflib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.agent.messages import Call
from sion.agent.workspace.documents import Document
from sion.agent.workspace.hunks import patched
from sion.agent.workspace.patches import parse_patch
from sion.errors import SionError
from tests.agent.workspaces import PLANTED, PRIVATE, Desk

OLD = "def one():\n    return 1\n\ndef two():\n    return 1\n"
NEW = "def one():\n    return 1\n\ndef two():\n    return 2\n"
HEADER = "--- a/f.py\n+++ b/f.py\n"
CHANGE = "-    return 1\n+    return 2\n"
BODY = f" def two():\n{CHANGE}"
CREATE = "--- /dev/null\n+++ b/new/file\n@@ -0,0 +1 @@\n+made\n"


def applied(text, patch):
    return patched(Document(text), parse_patch(patch)[0].hunks).text


@pytest.mark.parametrize(
    "patch",
    [
        f"diff --git a/f.py b/f.py\nindex 1..2 100644\n{HEADER}@@ -4,2 +4,2 @@ def one():\n{BODY}",
        f"{HEADER}@@ -90,7 +90,1 @@\n{BODY}\n\n",
        f"{HEADER}@@ -5 +5 @@\n{CHANGE}",
        f"{HEADER}@@ ... @@\n{BODY}",
        f"{HEADER}{BODY}".rstrip(),
        f"{HEADER}@@\n     return 1  \n\ndef two():\n{CHANGE}",
        f"\ufeff{HEADER}@@\n{BODY}".replace("\n", "\r\n"),
        f"Here it is:\n```diff\n{HEADER}@@\n{BODY}```\n- it returns 2 now\n",
        f"--- f.py.orig\t2026-01-01 10:00\n+++ f.py\t2026-01-01 10:01\n@@\n{BODY}",
        f"*** Begin Patch\n*** Update File: f.py\n@@ def two():\n{CHANGE}*** End Patch\n",
        f"*** Begin Patch\n*** Update File: f.py\n{CHANGE}*** End of File\n*** End Patch",
    ],
    ids=range(11),
)
async def test_patches_as_models_write_them(tmp_path, patch):
    desk = Desk(tmp_path, {"f.py": OLD})
    assert (await desk.call("apply_patch", patch=patch)).text == "changed f.py"
    assert desk.files() == {"f.py": NEW.encode()}


LINES = st.lists(st.sampled_from(["a", "b", "", " c", "-- x", "++ y", "@@", "```"]), max_size=14)


@given(LINES, LINES, st.integers(0, 3), st.booleans(), st.booleans())
def test_an_exact_diff_gives_the_new_text(old, new, context, old_ends, new_ends):
    old, new = "\n".join(old) + "\n" * old_ends, "\n".join(new) + "\n" * new_ends
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "f", "f", n=context)
    unended = "\n\\ No newline at end of file\n"
    if patch := "".join(line if line.endswith("\n") else line + unended for line in diff):
        assert applied(old, patch) == new


@given(st.lists(st.sampled_from([*f"{HEADER}{BODY}{CREATE}".split("\n"), "@@ x", "\\ ", "*** "])))
def test_any_other_text_applies_or_is_refused(lines):
    try:
        assert isinstance(applied(OLD, "\n".join(lines)), str)
    except SionError as error:
        assert ";" in str(error)  # noqa: PT017


def test_hunks_may_come_in_any_order_and_share_context():
    patch = f"{HEADER}@@\n c\n-d\n+D\n@@\n-b\n+B\n c\n"
    assert applied("a\r\nb\r\nc\nd\r\ne", patch) == "a\r\nB\r\nc\nD\r\ne"


async def test_files_are_created_moved_and_deleted(tmp_path):
    desk = Desk(tmp_path, {"f.py": OLD, "gone": "x\n", "é": "y\n", "run": "z\n"})
    (desk.root / "f.py").chmod(0o750)
    patch = (
        f"{CREATE}--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
        f"diff --git a/f.py b/g.py\nrename from f.py\nrename to g.py\n"
        f"--- a/f.py\n+++ b/g.py\n{BODY}"
        'diff --git "a/\\303\\251" b/e e\nrename from "\\303\\251"\nrename to e e\n'
        "diff --git a/run b/run\nold mode 100644\nnew mode 100755\n"
        "diff --git a/empty b/empty\nnew file mode 100644\n"
    )
    paths = desk.tools["apply_patch"].paths(Call("1", "apply_patch", {"patch": patch}))
    assert paths == ["new/file", "gone", "f.py", "g.py", "é", "e e", "run", "empty"]
    await desk.call("apply_patch", patch=patch)
    files = {
        "new/file": b"made\n",
        "g.py": NEW.encode(),
        "e e": b"y\n",
        "run": b"z\n",
        "empty": b"",
    }
    assert desk.files() == files
    assert (desk.root / "g.py").stat().st_mode & 0o777 == 0o750
    assert os.access(desk.root / "run", os.X_OK)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (f"{HEADER}@@\n-absent\n+x\n", "f.py: hunk 1 does not fit: the file has no line `absent`"),
        (f"{HEADER}@@\n-return 1\n+x\n", "indents `return 1` otherwise"),
        (f"{HEADER}@@\n{CHANGE}", "fits at lines 2 and 5"),
        (f"{HEADER}@@ def three():\n+x\n", "no further line starts with `def three():`"),
        (f"{HEADER}@@\n{BODY}@@\n{BODY}", "overlaps"),
        (f"{HEADER}@@\n def one():\n", "changes nothing"),
        ("--- /dev/null\n+++ b/f.py\n@@\n+x\n", "exists already"),
        ("--- /dev/null\n+++ b/g\n@@\n+x\nlost its sign\n", "does not fit"),
        ("--- a/f.py\n+++ /dev/null\n@@\n-def one():\n", "does not remove"),
        ("--- a/absent\n+++ b/absent\n@@\n+x\n", "does not exist"),
        ("--- /dev/null\n+++ b/../up\n@@\n+x\n", "no .."),
        ("--- /dev/null\n+++ b/new/file/under\n@@\n+x\n", "cannot write new/file"),
        ("diff --git a/l b/l\nnew file mode 120000\n", "makes a link"),
        ("diff --git a/p b/p\nBinary files a/p and b/p differ\n", "binary"),
    ],
    ids=range(14),
)
async def test_a_patch_is_all_or_nothing(tmp_path, second, said):
    desk = Desk(tmp_path, {"f.py": OLD})
    assert said in (await desk.failure("apply_patch", patch=CREATE + second)).text
    assert (os.listdir(desk.root), desk.files()) == (["f.py"], {"f.py": OLD.encode()})


async def test_a_failure_of_the_disk_midway_is_undone(tmp_path, monkeypatch):
    desk = Desk(tmp_path, {"f.py": OLD, "gone": "x\n"})
    before, replace = desk.files(), os.replace

    def failing(source, target, **folders):
        if target == "file":
            raise OSError(28, "No space left on device")
        replace(source, target, **folders)

    monkeypatch.setattr(os, "replace", failing)
    patch = f"{HEADER}@@\n{BODY}--- a/gone\n+++ /dev/null\n{CREATE}"
    assert "No space left" in (await desk.failure("apply_patch", patch=patch)).text
    assert desk.files() == before


async def test_a_moved_file_takes_its_marks_along(tmp_path):
    desk = Desk(tmp_path, {"inbox/a": PLANTED, "plan": PRIVATE}, confidential=["plan"])
    patch = "*** Update File: inbox/a\n*** Move to: b\n*** Update File: plan\n*** Move to: c\n"
    await desk.call("apply_patch", patch=patch)
    later = Desk(tmp_path)
    assert ((await later.read("b")).outside, (await later.read("c")).confidential) == ("b", "c")


async def test_deleting_a_link_does_not_delete_its_file(tmp_path):
    desk = Desk(tmp_path, {"f.py": OLD})
    (desk.root / "link").symlink_to("f.py")
    assert "link" in (await desk.failure("apply_patch", patch="*** Delete File: link")).text
    assert (desk.root / "f.py").exists()
