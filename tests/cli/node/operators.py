"""Operators who found a chain with the real commands, each in a folder of the working directory."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.commands import SION, NodeProcess, invoke


class Operators:
    def __init__(self, stack):
        self._stack = stack
        self.ids, self.urls = {}, {}

    def address(self):
        """Held without listening, so that no other test gets it and a node can still bind it."""
        held = self._stack.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{held.getsockname()[1]}"

    def init(self, name, *options):
        """Its folder is NAME, and its card NAME.json."""
        self.urls[name] = f"http://{self.address()}"
        addresses = f"--url {self.urls[name]} --peer {self.address()}"
        printed = invoke(f"node init --data-dir {name} --out {name}.json {addresses}", *options)
        self.ids[name] = printed.id_of("validator")

    def found(self, names):
        """Writes genesis.json, in which the wallet ann has 500 USD, and returns the chain's id."""
        for name in names:
            self.init(name)
        invoke("keys new ann")
        cards = [f"{name}.json" for name in names]
        return invoke("node genesis --fund ann=500", *cards).id_of("chain")


@pytest.fixture
def operators(tmp_path, monkeypatch, dead_url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SION_NODE", dead_url)
    with ExitStack() as stack:
        yield Operators(stack)


def edited(path, change, out="edited.json"):
    fields = json.loads(Path(path).read_text())
    change(fields)
    Path(out).write_text(json.dumps(fields))
    return out


def refusal(command, *more):
    printed = invoke(command, *more, code=1)
    assert "error: " in printed.err.splitlines()[-1]
    return printed.err


@contextmanager
def started(*arguments):
    """A `sion` in another process. `listening` waits for it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SION, *map(str, arguments)], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def listening(process, earlier=None):
    """The lines that it printed before are added to `earlier`."""
    for line in process.stdout:
        if line.startswith("listening on"):
            return NodeProcess(process, line.split()[-1])
        if earlier is not None:
            earlier.append(line.strip())
    raise AssertionError(process.stderr.read())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
