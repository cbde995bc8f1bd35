"""Against a stand-in for the `docker` program, which runs its container in bubblewrap."""

import asyncio
import csv
import json
import os
import sys

import pytest

from sion.agent.processes import spawned
from sion.agent.sandbox import Job, SandboxError, open_sandbox
from sion.agent.sandbox.docker import Docker
from tests.agent.workspaces import needs_bubblewrap

IMAGE = f"example.org/tools@sha256:{'ab' * 32}"
STAND_IN = """
import csv, json, os, signal, sys
here, (verb, *rest) = os.path.dirname(sys.argv[0]), sys.argv[1:]
with open(f"{here}/calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if verb == "image" and "missing" in rest[-1]:
    sys.exit("Error: No such image")
if verb == "rm":
    os.kill(int(open(f"{here}/{rest[-1]}").read()), signal.SIGKILL)
if verb == "run":
    with open(f"{here}/{rest[1]}", "w") as file:
        file.write(str(os.getpid()))
    box = "bwrap --unshare-all --die-with-parent --as-pid-1 --dev /dev --tmpfs /tmp".split()
    for folder in ("/usr", "/bin", "/lib", "/lib64"):
        box += ["--ro-bind-try", folder, folder]
    for row in csv.reader(each[8:] for each in rest if each.startswith("--mount=")):
        mount = dict(field.partition("=")[::2] for field in row)
        kind = "--ro-bind" if "readonly" in mount else "--bind"
        box += [kind, mount["source"]] if "source" in mount else ["--tmpfs"]
        box.append(mount["target"])
    os.execvp("bwrap", [*box, "sh", *rest[-2:]])
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "docker").write_text(f"#!{sys.executable} -IS\n{STAND_IN}")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]


@pytest.mark.parametrize("image", ["python:3", "python@sha256:abc", f"-v=/:/h@sha256:{'a' * 64}"])
async def test_an_image_must_be_pinned(image):
    with pytest.raises(SandboxError, match="not pinned by its digest"):
        await open_sandbox(image)


async def test_a_missing_image_or_program_is_named(calls, monkeypatch):
    with pytest.raises(SandboxError, match=r"No such image.*docker pull missing@"):
        await open_sandbox(f"missing@sha256:{'0' * 64}")
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(SandboxError, match="needs Docker"):
        await open_sandbox(IMAGE)


async def test_named_hosts_are_refused(calls, tmp_path):
    with pytest.raises(SandboxError, match="cannot be kept to named hosts"):
        await (await Docker.find(IMAGE)).run(Job("true", tmp_path, network="declared"))


@needs_bubblewrap
async def test_a_container_has_the_limits_and_no_secret_in_its_arguments(calls, tmp_path):
    odd = 'key,source="x"'
    (tmp_path / "work" / odd).write_text("private")
    job = Job(
        "echo $TOKEN; cat key*; exit 4",
        tmp_path / "work",
        hidden=[odd],
        environment={"TOKEN": "hunter2"},
    )
    finished = await (await open_sandbox(IMAGE)).run(job)
    assert (finished.status, finished.stdout) == (4, "hunter2\n")
    arguments = calls()[-1]
    limits = {"--network=none", "--read-only", "--cap-drop=ALL", f"--memory={4 << 30}"}
    assert limits | {"--rm", "--pull=never", "--pids-limit=1024", IMAGE} <= set(arguments)
    mounts = list(csv.reader(each[8:] for each in arguments if each.startswith("--mount=")))
    assert mounts[1] == ["type=bind", "source=/dev/null", f"target=/workspace/{odd}", "readonly"]
    assert "hunter2" not in str(calls())


@needs_bubblewrap
async def test_a_container_is_removed_on_a_timeout(calls, tmp_path):
    sandbox = await Docker.find(IMAGE)
    finished = await sandbox.run(Job("echo so far; sleep 60", tmp_path / "work", seconds=0.3))
    assert finished.text == "timed out\n--- stdout\nso far\n"
    started, removed = calls()[-2:]
    assert removed == ["rm", "--force", "--volumes", started[2]]


@needs_bubblewrap
async def test_a_container_ends_when_nobody_holds_its_input(calls, tmp_path):
    await (await Docker.find(IMAGE)).run(Job("true", tmp_path / "work"))
    async with asyncio.timeout(10), spawned(["docker", *calls()[-1]]) as client:
        client.stdin.write(b"echo up; sleep 60\n")
        assert await client.stdout.readline() == b"up\n"
        client.stdin.close()
        assert await client.wait() == 137
