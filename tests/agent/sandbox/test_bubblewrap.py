import asyncio
import os
import shutil
import subprocess
import sys
import tracemalloc
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import uvloop
from aiohttp import web

from sion.agent.sandbox import Job, SandboxError, bubblewrap, open_sandbox
from sion.errors import SionError
from tests.agent import workspaces

pytestmark = workspaces.needs_bubblewrap
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def run(work):
    async def run(command, **options):
        return await (await workspaces.bubblewrap()).run(Job(command, work, **options))

    return run


@pytest.fixture
async def site():
    """The port of a server on this machine's loopback."""

    async def hello(request):
        return web.Response(text="hello")

    runner = web.ServerRunner(web.Server(hello))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield runner.addresses[0][1]
    await runner.cleanup()


def processes_naming(word):
    found = 0
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += word.encode() in path.read_bytes()
    return found


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def lingering():
    """A command that leaves its session and ignores polite signals, and its processes' name."""
    name = uuid.uuid4().hex
    return f"trap '' TERM HUP; setsid sh -c 'touch up; sleep 60; : {name}' & sleep 60", name


async def test_a_command_gives_its_status_and_both_streams(run, work):
    (work / "it's here").mkdir()
    finished = await run("pwd; cat; echo no >&2; echo made > f; exit 3", directory="it's here")
    assert finished.text == "exit status 3\n--- stdout\n/workspace/it's here\n--- stderr\nno\n"
    assert (work / "it's here" / "f").read_text() == "made\n"
    assert (await run("kill -9 $$")).status == 137
    assert (await run("echo 'unclosed")).status == 2


async def test_it_sees_the_system_and_the_workspace_and_nothing_else(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "inherited")
    (tmp_path / "beside").touch()
    finished = await run(
        f"for p in {tmp_path}/beside /home /root /run /var /etc/shadow; do "
        "test -e $p && echo sees $p; done; "
        "for p in / /usr /etc /dev /proc/sys/kernel/hostname; do "
        "test -w $p && echo writes $p; done; "
        "env | grep inherited; tty; grep CapEff /proc/self/status; ls -A /tmp; touch /tmp/mine"
    )
    assert finished.stdout.split() == ["not", "a", "tty", "CapEff:", "0" * 16]
    assert (finished.status, (await run("ls -A /tmp")).stdout) == (0, "")


async def test_it_shares_no_namespace(run):
    links = [f"/proc/self/ns/{kind}" for kind in ("user", "pid", "net", "mnt", "ipc", "uts")]
    inside = (await run(f"readlink {' '.join(links)}")).stdout.split()
    assert len(inside) == len(links)
    assert not set(inside) & {os.readlink(link) for link in links}


@pytest.mark.parametrize("start", [asyncio.run, uvloop.run])
def test_it_inherits_no_descriptor(run, tmp_path, start):
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert start(run("ls /proc/self/fd")).stdout.split() == ["0", "1", "2", "3"]


async def test_a_variable_is_among_no_process_arguments(run, work):
    value = f"{uuid.uuid4().hex} 'quoted' $HOME\nsecond line"
    command = 'printf %s "$TOKEN"; touch up; until test -e down; do sleep 0.01; done'
    running = asyncio.create_task(run(command, environment={"TOKEN": value}))
    await until((work / "up").exists)
    assert processes_naming(command)
    assert not processes_naming(value[:32])
    (work / "down").touch()
    assert (await running).stdout == value


async def test_hidden_and_protected_files_stay_as_and_where_they_are(run, work, tmp_path):
    for path in ("a/b/key", "vault/key", "rules/one", "../skill/run.sh"):
        (work / path).parent.mkdir(parents=True)
        (work / path).write_text(f"{Path(path).name} text\n")
    finished = await run(
        "cat a/b/key vault/key rules/one /skill/run.sh; ls vault; chmod 777 a/b/key vault; "
        "for p in a/b/key a/b a vault rules; do mv -T $p moved && echo moved $p; rm -rf moved; "
        "done; ln a/b/key link; cat link; rm -rf a vault rules /skill; echo x > rules/one; "
        "echo fine > a/b/new",
        hidden=["a/b/key", "vault", "vault/key", "absent"],
        protected=["rules"],
        read_only={"/skill": tmp_path / "skill"},
    )
    assert finished.stdout == "one text\nrun.sh text\n"
    kept = [(work / path).read_text() for path in ("a/b/key", "vault/key", "rules/one", "a/b/new")]
    assert kept == ["key text\n", "key text\n", "one text\n", "fine\n"]
    assert (tmp_path / "skill" / "run.sh").exists()


async def test_a_timeout_ends_every_process_and_keeps_the_output(run):
    command, name = lingering()
    finished = await run(f"echo so far; {command}", seconds=0.4)
    assert (finished.status, finished.stdout, processes_naming(name)) == (None, "so far\n", 0)


async def test_so_does_the_commands_own_end(run):
    command, name = lingering()
    assert (await run(command.removesuffix("sleep 60"))).status == 0
    assert not processes_naming(name)


async def test_and_so_does_cancelling(run, work):
    command, name = lingering()
    running = asyncio.create_task(run(command))
    await until((work / "up").exists)
    assert processes_naming(name)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not processes_naming(name)


async def test_cancelling_at_any_moment_leaves_nothing(run):
    await run("true")
    descriptors = len(os.listdir("/proc/self/fd"))
    command, name = lingering()
    for milliseconds in range(0, 60, 4):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run(command), milliseconds / 1000)
    await until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors)
    assert not processes_naming(name)


async def test_it_dies_with_its_parent(work):
    command, name = lingering()
    code = (
        "import asyncio, pathlib, sys; from sion.agent.sandbox import *\n"
        "async def main(): await (await open_sandbox()).run(Job(input(), pathlib.Path()))\n"
        "asyncio.run(main())"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, cwd=work) as parent:  # noqa: ASYNC220
        parent.stdin.write(command.encode())
        parent.stdin.close()
        try:
            await until((work / "up").exists)
        finally:
            parent.kill()
    await until(lambda: not processes_naming(name))


async def test_endless_output_takes_bounded_memory(run):
    await run("true")
    tracemalloc.start()
    finished = await run("echo first; yes | head -c 60000000; echo last")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (finished.stdout[:6], finished.stdout[-5:]) == ("first\n", "last\n")
    assert peak < 8 << 20


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [("MEMORY_BYTES_MAX", 1 << 20, "over 1 MiB of memory"), ("PROCESSES_MAX", 20, "20 processes")],
)
async def test_limits_hold_for_all_processes_together(run, monkeypatch, limit, value, said):
    assert (await run("ulimit -d")).stdout == f"{4 << 20}\n"
    monkeypatch.setattr(bubblewrap, limit, value)
    monkeypatch.setattr(bubblewrap, "WATCH_SECONDS", 0.02)
    finished = await run("for i in $(seq 30); do sleep 20 & done; wait")
    assert finished.status == 137
    assert said in finished.text


@needs_curl
async def test_each_network_reaches_what_it_says(run, site):
    fetch = f"curl -sf http://127.0.0.1:{site}/"
    named = [f"127.0.0.1:{site}"]
    assert (await run(fetch)).status == 7
    assert (await run(fetch, network="host")).stdout == "hello"
    finished = await run(
        f"{fetch}; {fetch} --proxytunnel; {fetch} --noproxy '*'; echo $?",
        network="declared",
        allow_private=named,
    )
    assert finished.stdout == "hellohello7\n"
    assert f"--- sandbox\n{named[0]} admitted" in finished.text
    finished = await run(f"{fetch} --noproxy ''", network="declared", hosts=["*"])
    assert (finished.status, finished.stdout) == (22, "")
    assert " refused: " in finished.text


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        ("echo \0", {}, "NUL"),
        ("x" * 200_000, {}, "put it in a file"),
        ("true", {"environment": {"A;B": ""}}, "cannot name a variable"),
        ("true", {"hidden": ["../up"]}, "cannot cover"),
        ("true", {"read_only": {"/skill": Path("/absent")}}, "did not start.*absent"),
        ("true", {"network": "declared", "hosts": ["not a host"]}, "not a host to admit"),
    ],
    ids=range(6),
)
async def test_a_job_that_cannot_run_says_why(run, command, options, said):
    with pytest.raises(SionError, match=said):
        await run(command, **options)


async def test_without_a_sandbox_there_is_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="install bubblewrap"):
        await open_sandbox()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces for you >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(SandboxError, match=r"no namespaces for you.*--sandbox-image"):
        await open_sandbox()
