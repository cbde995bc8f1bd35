"""Changes to several files that take effect together or not at all. It blocks."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from sion.agent.tools import CallFailed, Output
from sion.agent.workspace.documents import Document, NotText
from sion.agent.workspace.marks import UNMARKED, Survey, marked_as
from sion.agent.workspace.memory import Memory
from sion.agent.workspace.tree import Status, Tree, cleaned, failing_to, name_of, parent
from sion.errors import SionError
from sion.store.files import sync_file
from sion.text import printable

FILE_BYTES_MAX = 32 << 20


@dataclass
class File:
    """A file as it is to be."""

    given: str
    path: str
    content: bytes | None = None
    """None if it is absent."""
    mode: int | None = None
    marks: Output = UNMARKED
    """Those of what it holds, which stay with that."""
    old: tuple[bytes, Status] | None = None

    def document(self) -> Document:
        if self.content is None:
            raise SionError("it does not exist; list_files shows what does")
        return Document.decode(self.content)

    def rewrite(self, text: str) -> None:
        """Replaces all of it, in the encoding and with the line endings that it had."""
        try:
            self.content = Document.decode(self.content or b"").rewritten(text).encode()
        except NotText:
            self.content = Document(text).encode()


class Changes:
    """For use while one has the workspace's turn."""

    def __init__(self, tree: Tree, memory: Memory, survey: Survey) -> None:
        self._tree = tree
        self._memory = memory
        self._survey = survey
        self._files: dict[str, File] = {}

    @property
    def marks(self) -> Output:
        """Whether a change fits, and why not, tells something of what the files hold."""
        return marked_as("", *(file.marks for file in self._files.values() if file.old))

    @property
    def changed(self) -> list[File]:
        return [file for file in self._files.values() if _differs(file)]

    def file(self, given: str) -> File:
        path = self._tree.locate(given)
        if ".git" in f"{given}/{path}".lower().split("/"):
            raise CallFailed(
                f"{printable(given)} is refused: .git holds what git would run outside the "
                "sandbox, so leave it to git"
            )
        if path not in self._files:
            file = File(given, path)
            with failing_to("change", given), suppress(FileNotFoundError):
                file.content, status = file.old = self._tree.read(path, FILE_BYTES_MAX)
                file.mode = status.st_mode & 0o777
                file.marks = self._survey.of(path, status)
                if not file.mode & 0o200:
                    raise OSError("it is read-only")
            self._files[path] = file
        return self._files[path]

    def exists(self, given: str) -> bool:
        path = self._tree.locate(given)
        known = self._files.get(path)
        return known.content is not None if known else bool(self._tree.status(path))

    def remove(self, file: File, given: str) -> None:
        if cleaned(given) != file.path:
            raise SionError("it is reached through a link; name the file itself")
        file.content = None

    def commit(self, *, tainted: bool = False) -> None:
        changed = self.changed
        self._carry_marks([file for file in changed if file.content is not None], tainted)
        made: list[str] = []
        with ExitStack() as undo:
            undo.callback(self._remove_folders, made)
            with ExitStack() as stack:
                staged = [stack.enter_context(self._staged(file, made)) for file in changed]
                for file, temporary in zip(changed, staged, strict=True):
                    with failing_to("write", file.given):
                        self._install(file.path, temporary)
                    undo.callback(self._restore, file)
            undo.pop_all()

    def _carry_marks(self, files: list[File], tainted: bool) -> None:
        """An edited copy is no copy any more, and a moved file has left its pattern behind."""
        outside, confidential = self._survey.outside, self._survey.confidential
        self._memory.update(
            changed_outside=[
                file.path
                for file in files
                if (tainted or file.marks.outside) and not outside.covers(file.path)
            ],
            confidential=[
                file.path
                for file in files
                if file.marks.confidential and not confidential.covers(file.path)
            ],
            running=self._survey.remembered.running,
        )

    @contextmanager
    def _staged(self, file: File, made: list[str]) -> Iterator[str | None]:
        """The name under which its new content waits beside it."""
        if file.content is None:
            yield None
            return
        name = f".{secrets.token_hex(6)}.partial"
        try:
            with failing_to("write", file.given):
                with self._tree.folder(parent(file.path), made) as folder:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    descriptor = os.open(name, flags, file.mode or 0o666, dir_fd=folder)
                with open(descriptor, "wb") as written:
                    if file.old:
                        with suppress(OSError):
                            os.fchown(descriptor, file.old[1].st_uid, file.old[1].st_gid)
                    if file.mode is not None:
                        os.fchmod(descriptor, file.mode)
                    written.write(file.content)
                    written.flush()
                    sync_file(descriptor)
            yield name
        finally:
            with suppress(OSError), self._tree.folder(parent(file.path)) as folder:
                os.unlink(name, dir_fd=folder)

    def _install(self, path: str, temporary: str | None) -> None:
        with self._tree.folder(parent(path)) as folder:
            if temporary:
                os.replace(temporary, name_of(path), src_dir_fd=folder, dst_dir_fd=folder)
            else:
                os.unlink(name_of(path), dir_fd=folder)
            with suppress(OSError):  # not every file system syncs a folder
                os.fsync(folder)

    def _restore(self, file: File) -> None:
        before = File(file.given, file.path, old=file.old)
        if file.old:
            before.content, before.mode = file.old[0], file.old[1].st_mode & 0o777
        with failing_to("undo the change to", file.given), self._staged(before, []) as temporary:
            self._install(file.path, temporary)

    def _remove_folders(self, made: list[str]) -> None:
        for path in reversed(made):
            with suppress(OSError), self._tree.folder(parent(path)) as folder:
                os.rmdir(name_of(path), dir_fd=folder)


def _differs(file: File) -> bool:
    if not file.old:
        return file.content is not None
    return (file.content, file.mode) != (file.old[0], file.old[1].st_mode & 0o777)
