import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from sion.client import Client
from sion.client.own_node import Address, chain_folder, record_address, recorded_address
from sion.errors import SionError
from sion.ops import personal_node
from sion.store.files import locked, write_file
from tests.commands import invoke


@pytest.fixture
def listener():
    """Holds the port at which the node last listened, so that the default one is never tried."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        record_address(Address(f"http://127.0.0.1:{taken.getsockname()[1]}", 0))
        yield taken
    if process := personal_node.holder(chain_folder()):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


async def test_two_starters_give_one_node_that_outlives_them_and_stops(listener, monkeypatch):
    wanted, told = recorded_address().url, []
    listener.close()
    monkeypatch.setenv("SION_CHAIN", "ab" * 32)
    urls = await asyncio.gather(*(personal_node.running(told.append) for _ in range(2)))
    monkeypatch.delenv("SION_CHAIN")

    assert urls == [wanted, wanted]
    assert told == [
        f"started your node in the background at {wanted}; `sion devnet --stop` stops it"
    ]
    process = personal_node.holder(chain_folder())
    assert os.getsid(process) == process
    assert personal_node.log_path().stat().st_mode & 0o777 == 0o600
    assert await personal_node.node_for("0" * 64, "elsewhere", told.append) == "elsewhere"

    assert invoke("devnet --stop").out == f"stopped the node, process {process}\n"
    assert personal_node.log_path().read_text().count("listening on") == 1
    assert "no node has" in invoke("devnet --stop").out


async def test_setup_moves_off_a_taken_port_and_commands_follow(
    listener, scripted, tmp_path, monkeypatch
):
    async def sion(*arguments):
        return await asyncio.to_thread(invoke, *arguments)

    taken, model = recorded_address().url, scripted({"say": "Here."})
    made = await sion("setup -y --name ann --model", model, "--workspace", tmp_path / "work")
    assert f"port {listener.getsockname()[1]} is taken by something else" in made.err
    assert recorded_address().url != taken
    assert (await sion("balance ann-agent")).out == "99.9988 USD\n"  # less the fee for its log
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()

    os.kill(first := personal_node.holder(chain_folder()), signal.SIGKILL)
    while personal_node.holder(chain_folder()):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    (tmp_path / "lines").write_text("hello\n")
    with (tmp_path / "lines").open() as lines:
        monkeypatch.setattr(sys, "stdin", lines)
        talked = await sion("")
    assert (talked.out, talked.err.count("started your node")) == ("agent: Here.\n", 1)
    assert personal_node.holder(chain_folder()) != first
    async with Client() as client:
        assert (await client.status()).chain == personal_node.own_chain()


async def test_a_node_that_dies_at_once_gives_its_cause(listener):
    write_file(chain_folder() / "index", b"someone's own")
    with pytest.raises(SionError, match=r"ended as it started: .* holds no chain.* log is"):
        await personal_node.running(print)


async def test_a_holder_that_never_answers_is_named(listener, monkeypatch):
    monkeypatch.setattr(personal_node, "START_SECONDS_MAX", 0)
    with locked(chain_folder() / "lock"), pytest.raises(SionError, match=f"{os.getpid()} holds"):
        await personal_node.running(print)


def test_only_the_holder_of_the_lock_is_ever_stopped(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / "lock").write_text(str(bystander.pid))
        assert "no node has" in invoke("devnet --stop --data-dir", tmp_path).out
        if sys.platform == "linux":
            with locked(tmp_path / "lock"):
                (tmp_path / "lock").write_text(str(bystander.pid))
                assert "cannot be told" in invoke("devnet --stop --data-dir", tmp_path, code=1).err
    assert bystander.returncode == 0


def test_the_log_is_trimmed_under_its_writer(monkeypatch):
    monkeypatch.setattr(personal_node, "LOG_BYTES_MAX", 4)
    write_file(path := personal_node.log_path(), b"")
    with path.open("ab", buffering=0) as log:
        log.write(b"0123456789")
        personal_node.trim_log()
        log.write(b"new")
    assert (path.read_bytes(), path.with_name("node.log.1").read_bytes()) == (b"new", b"6789")
