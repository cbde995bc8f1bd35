"""The command as a shell runs it: in pipes, in other encodings, and under Ctrl-C."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.commands import SION, devnet_process, invoke

# Has the command wait for a line on stdin between saying what it signs and sending it.
HELD = """
import asyncio, signal, sys
from sion.cli import main
from sion.client import Client

async def submit(self, signed, submit=Client.submit):
    print("held", file=sys.stderr, flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    return await submit(self, signed)

Client.submit = submit
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with devnet_process(tmp_path_factory.mktemp("chain")) as node:
        yield node.url


@contextmanager
def held_send(url, usd):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [SION[0], "-c", HELD, "--node", url, "send", "alice", "bob", usd]
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert process.stdout.readline().startswith("alice signs")
        assert process.stderr.readline() == "held\n"
        yield process


@pytest.mark.parametrize(("usd", "code"), [("1", 0), ("999999", 1)])
def test_the_exit_code_tells_the_outcome_after_the_reader_has_left(url, usd, code):
    with held_send(url, usd) as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == ("", code)


def test_ctrl_c_names_the_transaction_in_doubt(url):
    with held_send(url, "1") as process:
        process.send_signal(signal.SIGINT)
        assert re.match("note: transaction [0-9a-f]{64} .* `sion tx`", process.stderr.readline())
        process.stdin.close()
        assert process.wait() == 1


@pytest.mark.parametrize("closing", ["<&-", ">&-", "<&- >&- 2>&-"])
def test_a_closed_standard_stream_does_no_harm(url, closing):
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *SION, "--node", url, "status"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_what_the_terminal_cannot_show_is_escaped(url):
    invoke("agent register alice helper --card 仓库 --node", url)
    command = [*SION, "agent", "show", "helper", "--node", url]
    ran = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "latin-1"}
    )
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert rb"\u4ed3\u5e93" in ran.stdout
