"""`sion task verify`, and the sandboxed check under it."""

import asyncio
import shutil
import subprocess
import sys
import tempfile

import pytest

from sion.client.task_files import TaskFiles
from sion.crypto.bundle import encode_bundle
from sion.teams.checks import run_check
from tests.commands import invoke

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

CHECK = """while IFS='|' read -r sum terms; do
  got=$(sh "$OUTPUT" $terms)
  [ "$got" = "$sum" ] || { echo "$terms gave $got"; exit 1; }
done < data/cases.txt
echo fine > scratch && cat scratch
"""
RIGHT = 's=0; for n; do s=$((s + n)); done; echo "$s"'


@pytest.fixture
async def sion(node):
    async def run(command, *more, code=0):
        return await asyncio.to_thread(invoke, f"--node {node.url} {command}", *more, code=code)

    await run("bond bob verifier 10")
    return run


@pytest.fixture
def post(sion, tmp_path):
    async def run(script=CHECK):
        (tmp_path / "check" / "data").mkdir(parents=True, exist_ok=True)
        (tmp_path / "check" / "check.sh").write_text(script)
        (tmp_path / "check" / "data" / "cases.txt").write_text("5|2 3\n0|\n")
        posting = "task post alice 5 --verifiers bob --must-attest bob --check"
        return (await sion(posting, tmp_path / "check")).id_of("task")

    return run


def kept(output):
    return TaskFiles().keep_output(output.encode()).hex()


@needs_sandbox
async def test_an_output_that_passes_is_attested_and_paid(sion, post, tmp_path):
    task = await post()
    (output := tmp_path / "sum.sh").write_text(RIGHT)
    verified = await sion(f"task verify bob {task}", output)
    claim = verified.id_of("claim")
    assert verified.lines[:4] == ["the check passed:", "exit status 0", "--- stdout", "fine"]
    assert verified.lines[4].startswith('bob signs: Publish the claim "the output for task')
    assert verified.lines[6:] == [f"claim {claim}"]
    await sion("bond carol task-worker 5")
    await sion(f"task submit carol {task} {kept(RIGHT)} --attestations {claim}")


@needs_sandbox
async def test_a_failed_check_signs_nothing_and_cannot_steer_the_terminal(sion, post):
    output = kept(r"printf '\033[2J6'")
    failed = await sion(f"task verify bob {await post()} {output}", code=1)
    assert failed.lines == [
        "the check failed:",
        "exit status 1",
        "--- stdout",
        r"2 3 gave \u001b[2J6",
    ]
    assert "nothing was signed" in failed.err


@needs_sandbox
async def test_an_output_changes_neither_the_check_nor_itself(sion, post):
    task = await post('sh "$OUTPUT" 2>/dev/null; cat data/cases.txt "$OUTPUT"; exit 1')
    output = ': | tee data/cases.txt check.sh "$OUTPUT"; mv data gone; mkdir data'
    failed = await sion(f"task verify bob {task} {kept(output)}", code=1)
    assert failed.lines[3:] == ["5|2 3", "0|", output]


@needs_sandbox
async def test_a_check_runs_out_of_time_and_leaves_nothing(client, post, tmp_path, monkeypatch):
    task = await client.task(await post("mkdir -p a/b; chmod 0 a/b a; sleep 60"))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    finished = await run_check(task, bytes.fromhex(kept("")), seconds=0.2)
    assert (finished.status, list(scratch.iterdir())) == (None, [])


async def test_what_is_refused_before_anything_runs(sion, post, monkeypatch):
    async def refused(task, output=None, wallet="bob"):
        printed = await sion(f"task verify {wallet} {task} {output or kept(RIGHT)}", code=1)
        assert printed.out == ""
        return printed.err

    task, folder = await post(), TaskFiles().folder
    monkeypatch.setenv("PATH", "")
    assert "there is no sandbox" in await refused(task)
    assert "not among the verifiers" in await refused(task, wallet="carol")
    assert "output 00000000 is not kept here" in await refused(task, bytes(32).hex())
    (check,) = (folder / "checks").iterdir()
    check.write_bytes(encode_bundle({"check.sh": b"exit 0"}))
    assert f"has been changed; copy it from whoever has it to {check}" in await refused(task)
    (spec,) = (folder / "specs").iterdir()
    spec.write_bytes(TaskFiles().keep_spec("", {"check.sh": b"exit 0"}).encode())
    assert "the spec of task" in await refused(task)
    unchecked = (await sion("task post alice 1 --verifiers bob")).id_of("task")
    assert "fixed no check" in await refused(unchecked)


def test_the_other_task_commands_do_not_load_the_agent_runtime():
    program = "import sys, sion.cli.tasks; sys.exit('sion.agent' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
