"""Running the command line from tests: in this process, or as a node in another."""

import io
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass

from sion.cli import main

SION = [sys.executable, "-m", "sion"]

_BLANKS = {
    "<8>": "[0-9a-f]{8}",
    "<16>": "[0-9a-f]{16}",
    "<64>": "([0-9a-f]{64})",
    "<n>": "[0-9.]+",
    "<time>": "[0-9-]{10} [0-9:]{8} UTC",
    "…": ".*",
}


@dataclass
class Printed:
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    def id_of(self, noun):
        """The full id on the first line that starts with this word."""
        return re.search(rf"^{noun} ([0-9a-f]{{64}})", self.out, re.MULTILINE)[1]


def invoke(command, *more, code=0):
    """`command` is split as a shell would split it, and `more` are passed as they are."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        try:
            main([*shlex.split(command), *map(str, more)])
        except SystemExit as ending:
            exit_code = ending.code
    printed = Printed(*(stream.buffer.getvalue().decode() for stream in streams))
    assert exit_code == code, printed
    return printed


def ids_in(printed, *shapes):
    """Holds the lines to these shapes, one for one, and returns the whole ids in them."""
    assert len(printed.lines) == len(shapes), printed.out
    found = []
    for line, shape in zip(printed.lines, shapes, strict=True):
        pattern = re.sub("|".join(_BLANKS), lambda blank: _BLANKS[blank[0]], re.escape(shape))
        match = re.fullmatch(pattern, line)
        assert match, f"{line}\n{shape}"
        found += match.groups()
    return found


@dataclass
class NodeProcess:
    process: subprocess.Popen
    url: str

    def stop(self, signal_number=signal.SIGTERM):
        """Returns its exit code and what it printed to stderr."""
        self.process.send_signal(signal_number)
        return self.wait()

    def wait(self):
        _, errors = self.process.communicate(timeout=60)
        return self.process.returncode, errors


@contextmanager
def devnet_process(folder, *options, program=SION, **popen_options):
    command = [*program, "devnet", "--data-dir", folder, "--api", "127.0.0.1:0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes, **popen_options) as process:
        try:
            line = next((line for line in process.stdout if line.startswith("listening on")), None)
            assert line, process.stderr.read()
            yield NodeProcess(process, line.split()[-1])
        finally:
            process.kill()
