"""A first use, from bare `sion` on, in a real pseudo-terminal."""

import asyncio
import fcntl
import os
import pty
import re
import select
import subprocess
import termios
import time
from contextlib import contextmanager

from sion.agent.vault import Vault
from sion.memory.access import open_memory
from sion.memory.atoms import of_kind
from sion.memory.corrections import CORRECTION
from sion.profiles.history import History
from sion.profiles.memories import log_of
from sion.profiles.store import Profiles
from tests.commands import SION
from tests.model_servers import KEY, Answer, in_turn, model_server

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


class Person:
    def __init__(self, descriptor):
        self.descriptor, self.printed, self.position = descriptor, b"", 0

    @property
    def seen(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.printed.decode(errors="ignore"))

    def on(self, text, keys=""):
        """Waits until that has been printed, and types."""
        deadline = time.monotonic() + 60
        while (found := self.seen.find(text, self.position)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.seen}"
            if select.select([self.descriptor], [], [], 1)[0]:
                self.printed += os.read(self.descriptor, 65536)
        self.position = found + len(text)
        os.write(self.descriptor, keys.encode())


@contextmanager
def terminal(environment):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (50, 200))
    with subprocess.Popen(
        SION,
        **dict.fromkeys(("stdin", "stdout", "stderr"), its),
        env=os.environ | environment | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            yield Person(ours), process
        finally:
            process.kill()
            os.close(ours)
            os.close(its)


def first_use(environment):
    with terminal(environment) as (person, process):
        person.on("Run `sion setup`?", "\r")
        person.on("Provider [", "openai\r")
        person.on("Model [", "tiny\r")
        person.on("(not shown)", f"{KEY}\r")
        person.on("per million tokens", "1,2\r")
        person.on("answered for 0.00002 USD: Ready.")
        assert KEY not in person.seen

        person.on("you:", "pay bob\ryes\r")
        person.on("waits for you", "yes\r")
        person.on('purpose: "hosting"')
        person.on("run it?", "\x1b[200~yes\x1b[201~\r")
        person.on("pasting is ignored")
        person.on("run it?", CTRL_C)
        person.on("it waits for /approve")
        person.on("you:", "/approve\r")
        person.on("waits for you")
        person.on("run it?", "no, too dear\r")
        person.on("too dear\r\n  → ledger_pay")
        person.on("run it?", "yes\r")
        person.on("agent: Paid.")

        person.on("you:", f"my key is {KEY}\r")
        person.on("agent: Let me think", CTRL_C)
        person.on("! stopped: a person stopped it")
        person.on("you:", "/continue\r")
        person.on("agent: Thought.")
        person.on("you:", UP)
        person.on("/continue", CTRL_C)
        person.on("(Ctrl-D leaves)")
        person.on("you:", CTRL_D)
        assert process.wait(60) == 0
        assert person.seen.count("Paid.") == 1


async def test_a_first_use(sion, client, tmp_path, monkeypatch):
    def paying(amount):
        return Answer(calls=[("ledger_pay", {"to": "bob", "amount": amount, "purpose": "hosting"})])

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    answers = in_turn(
        *(Answer("Ready."), paying("7"), paying("2"), Answer("Paid.")),
        *(Answer("Let me think for long", breaks="silence"), Answer("Thought.")),
    )
    async with model_server(answers) as server:
        await asyncio.to_thread(first_use, {"HOME": str(tmp_path), "OPENAI_BASE_URL": server.url})
    assert (await sion("balance bob")).out == "100002 USD\n"
    assert Vault("credential").get("OPENAI_API_KEY") == KEY
    async with open_memory(client, log_of(Profiles().load("assistant"))) as memory:
        said = await memory.read(lambda c: list(c.kept(c.labelled(of_kind(CORRECTION)))))
    assert [atom.value for _, atom in said][1:] == ["too dear", "pay bob"]
    assert History("assistant").entries() == [
        *("pay bob", "/approve", "my key is [secret OPENAI_API_KEY]", "/continue")
    ]
