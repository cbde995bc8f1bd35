"""What a sandbox is asked to run, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from sion.agent.egress import EgressProxy
from sion.agent.settings import SANDBOX_SECONDS_DEFAULT, Network
from sion.agent.vault import VARIABLE_NAME
from sion.errors import SionError

WORKSPACE = PurePosixPath("/workspace")
MEMORY_BYTES_MAX = 4 << 30
PROCESSES_MAX = 1024
# Linux takes 128 KiB in one argument.
COMMAND_BYTES_MAX = 120_000
# bubblewrap takes 9,000 arguments, and a mount needs three.
MOUNTS_MAX = 2000


class SandboxError(SionError):
    """The command did not run."""


@dataclass(frozen=True)
class Job:
    command: str
    workspace: Path
    directory: str = ""
    """Where it starts, from the workspace's top."""
    seconds: float = SANDBOX_SECONDS_DEFAULT
    read_only: Mapping[str, Path] = field(default_factory=dict)
    """For each absolute path inside, the file or folder of this machine that shows there."""
    hidden: Sequence[str] = ()
    """Files and folders, from the workspace's top, that it can neither read, change nor move."""
    protected: Sequence[str] = ()
    """Those that it can only read."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    network: Network = "none"
    hosts: Sequence[str] = ()
    """With `allow_private`, what the proxy of a `declared` network admits."""
    allow_private: Sequence[str] = ()
    proxy: EgressProxy | None = None
    """In place of the one that those two make. It is there even with no network, to log."""
    redact: Callable[[str], str] = str
    """Gets the output before it is cut, so that no cut leaves half of a secret."""

    def check(self) -> None:
        for name in self.environment:
            if not VARIABLE_NAME.fullmatch(name):
                raise SandboxError(f"{name!r} cannot name a variable; use letters, digits and _")
        if "\0" in "".join([self.command, self.directory, *self.environment.values()]):
            raise SandboxError("a command and its variables cannot hold a NUL character")
        if len(self.command.encode(errors="replace")) > COMMAND_BYTES_MAX:
            raise SandboxError(
                f"the command is over {COMMAND_BYTES_MAX} bytes; put it in a file and run that"
            )

    def mounts(self) -> list["Mount"]:
        """What covers parts of the workspace, outermost first. It reads the disk."""
        top = self.workspace.resolve()
        if not top.is_dir():
            raise SandboxError(f"the workspace {top} is not a folder; create it")
        hidden = {PurePosixPath(path) for path in self.hidden}
        covered = hidden | {PurePosixPath(path) for path in self.protected}
        # A mount point cannot be renamed. A folder that could would carry its files into the open.
        pinned = {folder for path in covered for folder in path.parents[:-1]}
        mounts = []
        for path in sorted(covered | pinned):
            source = top / path
            if path.is_absolute() or source.resolve() != source:
                raise SandboxError(f"cannot cover {str(path)!r}: it is not a plain workspace path")
            if source.exists() and hidden.isdisjoint(path.parents):
                writable = covered.isdisjoint([path, *path.parents])
                mounts.append(
                    Mount(WORKSPACE / path, source, source.is_dir(), writable, path in hidden)
                )
        if len(mounts) > MOUNTS_MAX:
            raise SandboxError(
                f"over {MOUNTS_MAX} files must be hidden from the command; "
                "move them into one folder and name that"
            )
        return [Mount(WORKSPACE, top, True, True, False), *mounts]


@dataclass(frozen=True)
class Mount:
    inside: PurePosixPath
    source: Path
    is_folder: bool
    writable: bool
    hidden: bool


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None if it ran out of time."""
    stdout: str = ""
    stderr: str = ""
    notes: Sequence[str] = ()
    """What the sandbox has to add: each request to the proxy, and a limit that ended it."""

    @property
    def text(self) -> str:
        text = "timed out\n" if self.status is None else f"exit status {self.status}\n"
        notes = "".join(f"{note}\n" for note in self.notes)
        for name, body in (("stdout", self.stdout), ("stderr", self.stderr), ("sandbox", notes)):
            if body:
                text = text.removesuffix("\n") + f"\n--- {name}\n{body}"
        return text
