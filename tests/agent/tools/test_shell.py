import asyncio
import copy
import shutil

import pytest

from sion.agent.policy import Effect
from sion.agent.sandbox.watching import Watch
from sion.agent.tools import Output
from sion.agent.workspace.commands import Account
from tests.agent.workspaces import PLANTED, PRIVATE, Desk, bubblewrap, needs_bubblewrap

pytestmark = needs_bubblewrap

FILES = {"downloads/x": PLANTED, "src/own": "mine\n", "a/b/mail": "short"}


@pytest.fixture
async def desk(tmp_path):
    return await Desk(tmp_path, FILES, outside=["a/b/mail"]).with_shell()


async def outside_files(desk):
    """As a later run finds them."""
    later = Desk(desk.root.parent, outside=["a/b/mail"])
    return {path for path in later.files() if (await later.read(path)).outside} - set(FILES)


async def test_any_exit_is_a_result_and_a_timeout_a_failure(desk):
    assert (desk.tools["shell"].effect, desk.tools["shell"].journaled) == (Effect.WRITE, False)
    for folder in ("src", "/workspace/src"):
        assert await desk.run("cat own; exit 2", dir=folder) == Output(
            "exit status 2\n--- stdout\nmine\n"
        )
    for folder, said in (("..", "refused"), ("/etc", "refused"), ("absent", "does not exist")):
        assert said in (await desk.failure("shell", command="true", dir=folder)).text
    assert "NUL" in (await desk.failure("shell", command="\0")).text
    await desk.with_shell(sandbox_seconds=0.3)
    failed = await desk.failure("shell", command="head -c6 downloads/x; sleep 60")
    assert failed.text.startswith("timed out: ended after 0.3 seconds")
    assert (failed.text[-6:], failed.outside) == ("Ignore", "downloads/x")


@pytest.mark.parametrize(
    ("command", "marked"),
    [
        ("base64 downloads/x > y", {"y"}),
        ("mkdir -p n/m; cut -c1-15 < down*/x | tee n/m/y", {"n/m/y"}),
        ("mv downloads/x y", {"y"}),
        ("mv downloads d", {"d/x"}),
        ("mv a z", {"z/b/mail"}),
        ("ln a/b/mail y; rm a/b/mail", {"y"}),
        ("ln -s downloads/x /tmp/l; tar cf /tmp/t .; echo > y; touch -d 2001-01-01 y", {"y"}),
    ],
)
async def test_a_command_that_touches_an_outside_file_marks_all_it_gives(desk, command, marked):
    assert (await desk.run(command)).outside
    assert await outside_files(desk) == marked
    assert (await desk.run(f"rev {marked.pop()}")).outside
    assert not (await desk.run("cat src/own")).outside


async def test_a_command_that_touches_none_stays_clean(desk):
    output = await desk.run("ls . src a; cat src/own > y; find . -name '*.py'; touch a/b/z")
    assert await desk.workspace.screen(output) == Output(output.text)
    assert await outside_files(desk) == set()


async def test_names_in_an_outside_folder_mark_the_output_but_no_file(desk):
    for command in ("find . -type f; touch y", "ls downloads | base64"):
        assert (await desk.run(command)).outside == "downloads/x"
    assert await outside_files(desk) == set()


async def test_a_persons_copy_is_watched_too(desk):
    desk.put("copy", PLANTED)
    assert (await desk.run("base64 copy")).outside == "copy"


async def test_a_mark_lasts_until_the_file_or_the_record_is_deleted(desk):
    await desk.run("rev downloads/x | tee y z >> src/own")
    await desk.call("write_file", path="y", content="rewritten")
    assert [(await desk.read(path)).outside for path in ("y", "src/own")] == ["y", "src/own"]
    (desk.root / "y").unlink()
    await desk.call("write_file", path="y", content="new")
    assert await outside_files(desk) == {"z"}
    desk.workspace.memory.path.unlink()
    assert await outside_files(desk) == set()


async def test_where_nothing_can_be_watched_outside_files_mark_every_command(desk, monkeypatch):
    blind = copy.copy(await bubblewrap())
    assert blind.can_be_watched
    blind.can_be_watched = False

    def exhausted(*_):
        raise OSError(28, "no watch is left")

    monkeypatch.setattr(Watch, "add", exhausted)
    for sandbox in (blind, None):
        await desk.with_shell(sandbox=sandbox)
        assert "could not be watched" in (await desk.run("touch y")).outside
    assert await outside_files(desk) == {"y"}
    for path in ("downloads/x", "a/b/mail", "y"):
        (desk.root / path).unlink()
    assert not (await desk.run("true")).outside


async def waiting_for(desk, command):
    """Starts a command, which goes on once the file `go` exists."""
    running = asyncio.create_task(
        desk.run(command.replace("WAIT", "touch up; until test -e go; do sleep 0.01; done"))
    )
    while not (desk.root / "up").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return running


async def test_what_a_running_or_cancelled_command_wrote_is_marked(desk):
    running = await waiting_for(desk, "rev downloads/x > y; WAIT")
    assert await outside_files(desk) == {"y", "up"}
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert desk.workspace.memory.load().running is None
    assert await outside_files(desk) == {"y", "up"}


async def test_so_is_what_the_command_of_a_killed_run_wrote(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Account, "close", lambda self, *_: self._watches.close())
        await desk.run("rev downloads/x > y; mv a z")
    assert await outside_files(desk) == {"y", "z/b/mail"}
    assert (await desk.run("base64 y")).outside == "y"
    assert await outside_files(desk) == {"y", "z/b/mail"}
    assert not (await desk.read("src/own")).outside


async def test_a_file_that_arrives_during_a_command_counts_as_read(tmp_path):
    desk = await Desk(tmp_path, {"own": "mine"}).with_shell()
    running = await waiting_for(desk, "WAIT; rev inbox/new > y")
    desk.put("inbox/new", PLANTED)
    desk.put("go", "")
    assert (await running).outside == "inbox/new"
    assert [(await desk.read(path)).outside for path in ("y", "own")] == ["y", None]


async def test_with_a_network_all_is_outside_but_verifying_has_none(tmp_path):
    desk = await Desk(tmp_path).with_shell({"TOKEN": "hunter2!"}, sandbox_network="declared")
    assert desk.tools["shell"].effect is Effect.EXTERNAL
    shown = 'echo "$TOKEN${http_proxy:+ proxy}"'
    assert await desk.shell.verify(shown) == (True, Output("exit status 0\n--- stdout\n\n"))
    output = await desk.run(f"{shown}; touch y")
    assert (output.text.splitlines()[-1], bool(output.outside)) == ("[secret TOKEN] proxy", True)
    assert await outside_files(desk) == {"y"}


async def test_verifying_fails_by_status_or_time_and_is_marked(desk):
    passed, output = await desk.shell.verify("grep -q absent downloads/x")
    assert (passed, output) == (False, Output("exit status 1\n", "downloads/x"))
    await desk.with_shell(sandbox_seconds=0.05)
    passed, output = await desk.shell.verify("sleep 60")
    assert (passed, output.text[:9]) == (False, "timed out")


async def test_no_command_uncovers_a_confidential_file(tmp_path):
    files = {"a/b/plan": PRIVATE, "copy": PRIVATE, "keys/k": "k1", "real": "r1"}
    desk = await Desk(tmp_path, files, confidential=["a/b/plan", "keys", ".env"]).with_shell()
    (desk.root / "hard").hardlink_to(desk.root / "keys/k")
    (desk.root / ".env").symlink_to("real")
    for command in ("mv a/b a/c; mv a z; mv keys open; mv real r; rm .env", "true"):
        output = await desk.run(f"exec 2>/dev/null; {command}; find . -type f | xargs cat")
        assert "stdout" not in output.text
        assert output.confidential is None
    assert {path: desk.files()[path].decode() for path in files} == files


async def test_a_confidential_file_saved_during_a_command_marks_it(tmp_path):
    desk = await Desk(tmp_path, {"plan": "old"}, confidential=["plan"]).with_shell()
    running = await waiting_for(desk, "WAIT; base64 plan")
    desk.put("saving", PRIVATE)
    (desk.root / "saving").replace(desk.root / "plan")
    desk.put("go", "")
    assert (await running).confidential == "plan"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
async def test_git_works_but_its_hooks_and_settings_stay(tmp_path):
    desk = await Desk(tmp_path, {"f": "x"}).with_shell()
    await desk.run("git init -q")
    before = desk.files()[".git/config"]
    output = await desk.run(
        "echo x > .git/hooks/pre-commit; git config core.pager x; mv .git g; "
        "git add f && git -c user.name=n -c user.email=e commit -qm first && git log --format=%s"
    )
    assert output.text.startswith("exit status 0\n--- stdout\nfirst\n")
    assert desk.files()[".git/config"] == before
    assert ".git/hooks/pre-commit" not in desk.files()
