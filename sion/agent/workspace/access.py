"""What tools do with a workspace."""

import asyncio
import itertools
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sion.agent.tools import CallFailed, Output
from sion.agent.workspace.changes import Changes
from sion.agent.workspace.marks import DOWNLOADS, Marks, marked_as
from sion.agent.workspace.memory import Memory
from sion.agent.workspace.patterns import check_start_at_top
from sion.agent.workspace.tree import Tree, failing_to
from sion.cancelling import to_the_end
from sion.errors import SionError
from sion.store.files import sion_home

_NAME_CHARACTERS_MAX = 60


class Workspace:
    def __init__(
        self,
        root: Path,
        outside: Sequence[str] = (),
        confidential: Sequence[str] = (),
        is_tainted: Callable[[], bool] = lambda: False,
    ) -> None:
        """Creates the folder if it is missing. It blocks.

        What a tainted session writes is outside content, or a stranger's orders could wait in a
        file for the next session.
        """
        self.is_tainted = is_tainted
        self.root = Path(os.path.realpath(os.path.expanduser(root)))
        home = Path(os.path.realpath(sion_home()))
        if self.root.is_relative_to(home) or home.is_relative_to(self.root):
            raise SionError(
                f"the workspace {self.root} overlaps {home}, which holds keys and sessions; "
                "choose a folder apart from it"
            )
        check_start_at_top(self.root, [*outside, *confidential])
        self.tree = Tree(self.root)
        self.memory = Memory(self.tree)
        self.marks = Marks(self.tree, self.memory, outside, confidential)
        self.memory.load()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise SionError(
                f"cannot use {self.root} as the workspace: {reason}; choose another folder"
            ) from None

    def resolve(self, path: str) -> Path:
        """Where it leads now. Read it with `read_bytes`: a command may yet put a link there."""
        return self.root / self.tree.locate(path)

    async def read_bytes(self, path: str, bytes_max: int) -> tuple[bytes, Output]:
        """A file's content, and an output with its marks and no text."""

        def read() -> tuple[bytes, Output]:
            located = self.tree.locate(path)
            with failing_to("read", path):
                content, status = self.tree.read(located, bytes_max)
                return content, self.marks.survey().of(located, status)

        return await asyncio.to_thread(read)

    async def change(self, make: Callable[[Changes], str]) -> Output:
        """Runs `make` in a thread and commits what it changed. Its text is the output's."""

        def apply() -> Output:
            changes = Changes(self.tree, self.memory, self.marks.survey())
            try:
                text = make(changes)
            except CallFailed as error:
                marks = changes.marks
                raise CallFailed(
                    str(error), outside=marks.outside, confidential=marks.confidential
                ) from None
            changes.commit(tainted=self.is_tainted())
            return marked_as(text, changes.marks)

        with failing_to("change the workspace"):
            async with self.memory.turn():
                return await to_the_end(asyncio.to_thread(apply))

    async def save_download(self, name: str, content: bytes, folder: str = DOWNLOADS) -> str:
        """Returns its path, whose name is plain ASCII, and new unless the content is the same."""
        plain = re.sub(r"[^A-Za-z0-9._-]+", "-", re.split(r"[/\\]", name)[-1]).strip(".-")
        stem, suffix = re.findall(r"^(.*?)((?:\.tar)?\.\w{1,8})?$", plain or "download")[0]

        def save(changes: Changes) -> str:
            for number in itertools.count(1):
                counter = f"-{number}" if number > 1 else ""
                path = f"{folder}/{stem[:_NAME_CHARACTERS_MAX]}{counter}{suffix}"
                if not self.tree.status(path):
                    changes.file(path).content = content
                    break
                with suppress(OSError):
                    if self.tree.read(path, len(content))[0] == content:
                        break
            return path

        return (await self.change(save)).text

    async def screen(self, output: Output) -> Output:
        """Marks an output that holds a line of an outside or a confidential file."""
        return await asyncio.to_thread(self.marks.screen, output)
