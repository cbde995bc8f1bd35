"""Reaching files beneath one folder and never beyond it. Everything here blocks.

A path is text, from the top, with `/` between its parts. The top itself is the empty path.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sion.agent.tools import CallFailed
from sion.errors import SionError
from sion.text import printable

PATH_CHARACTERS_MAX = 1024
ENTRIES_MAX = 500_000

Status = os.stat_result

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_REASONS = {
    errno.ENOENT: "it does not exist; list_files shows what does",
    errno.ENOTDIR: "a file stands where the path needs a folder",
    errno.EISDIR: "it is a folder; name a file",
    errno.ELOOP: "it is a link that leads to no file",
}


class TooManyFiles(SionError):
    def __init__(self) -> None:
        super().__init__(f"the workspace holds over {ENTRIES_MAX} files; move some out of it")


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def lineage(path: str) -> Iterator[str]:
    """The path, and then each folder above it but the top."""
    while path:
        yield path
        path = parent(path)


def stamp(status: Status) -> tuple[int, ...]:
    """Differs once a file has changed. No program can set the last of these back."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_folder(status: Status) -> bool:
    return stat.S_ISDIR(status.st_mode)


def is_file(status: Status) -> bool:
    return stat.S_ISREG(status.st_mode)


def cleaned(given: str) -> str:
    """A path as a model wrote it, in its one spelling."""
    if len(given) > PATH_CHARACTERS_MAX:
        raise CallFailed(f"the path is over {PATH_CHARACTERS_MAX} characters; use a shorter one")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in given):
        raise CallFailed(f"{printable(given)} cannot be a path; write it in plain text")
    parts = [part for part in given.split("/") if part not in ("", ".")]
    if given.startswith("/") or ".." in parts:
        raise CallFailed(
            f"{printable(given)} is refused: a path starts at the workspace's top, "
            "with no leading / and no .."
        )
    return "/".join(parts)


@contextmanager
def failing_to(action: str, path: str = "") -> Iterator[None]:
    """Turns trouble with files into a call's failure, which names no path of this machine."""
    doing = f"{action} {printable(path)}".strip()
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0) or error.strerror or error
        raise CallFailed(f"cannot {doing}: {reason}") from None
    except SionError as error:
        raise CallFailed(f"cannot {doing}: {error}") from None


class Tree:
    """Only `locate` follows links. If one appears after that, opening the path fails."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def locate(self, given: str) -> str:
        if (path := self.follow(cleaned(given))) is None:
            raise CallFailed(f"{printable(given)} is refused: a link leads out of the workspace")
        return path

    def follow(self, path: str) -> str | None:
        """Where a path's links lead, or None if not to a place within."""
        try:
            return "/".join(Path(os.path.realpath(self.root / path)).relative_to(self.root).parts)
        except (ValueError, OSError, RecursionError):
            return None

    def status(self, path: str) -> Status | None:
        try:
            return os.lstat(self.root / path)
        except OSError:
            return None

    @contextmanager
    def folder(self, path: str, made: list[str] | None = None) -> Iterator[int]:
        """A descriptor of the folder. With `made`, it creates missing ones and lists them there."""
        descriptor, reached = os.open(self.root, _FOLDER), ""
        try:
            for name in filter(None, path.split("/")):
                reached = join(reached, name)
                if made is not None:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                        made.append(reached)
                above, descriptor = descriptor, os.open(name, _FOLDER, dir_fd=descriptor)
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def file(self, path: str) -> Iterator[tuple[BinaryIO, Status]]:
        name = name_of(path) or "."
        with self.folder(parent(path)) as folder:
            # Merely opening a device can have an effect, and opening a pipe can wait for ever.
            _check_regular(os.lstat(name, dir_fd=folder))
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            descriptor = os.open(name, flags, dir_fd=folder)
        try:
            _check_regular(status := os.fstat(descriptor))
            with open(descriptor, "rb", closefd=False) as file:
                yield file, status
        finally:
            os.close(descriptor)

    def read(self, path: str, bytes_max: int) -> tuple[bytes, Status]:
        with self.file(path) as (file, status):
            if status.st_size > bytes_max:
                raise OSError(f"it is {status.st_size} bytes, and the most is {bytes_max}")
            return file.read(status.st_size), status

    def entries(self, path: str) -> list[tuple[str, Status]]:
        """The paths of what a folder holds, in order."""
        found = []
        with self.folder(path) as folder:
            for name in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):
                    found.append((join(path, name), os.lstat(name, dir_fd=folder)))
        return found

    def walk(
        self,
        top: str = "",
        enters: Callable[[str], bool] = bool,
        unreadable: Callable[[str], object] = str,
    ) -> Iterator[tuple[str, Status]]:
        """All beneath a folder, each folder before what it holds."""
        waiting, count = [top], 0
        while waiting:
            try:
                entries = self.entries(folder := waiting.pop())
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                if not folder:
                    raise
                unreadable(folder)
                continue
            if (count := count + len(entries)) > ENTRIES_MAX:
                raise TooManyFiles
            yield from entries
            folders = [path for path, status in entries if is_folder(status) and enters(path)]
            for path in reversed(folders):
                (waiting.append if len(path) <= PATH_CHARACTERS_MAX else unreadable)(path)


def _check_regular(status: Status) -> None:
    if is_folder(status):
        raise OSError(errno.EISDIR, "")
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "")
    if not is_file(status):
        raise OSError("it is a pipe, a socket or a device; name an ordinary file")
