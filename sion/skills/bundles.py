"""A skill's files as one bundle: from a folder, from bytes, and into a folder again. It blocks."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sion.crypto.bundle import BundleError, bundle_root, decode_bundle, encode_bundle
from sion.skills.skill import SKILL_FILE, Skill, decode_skill, skill_file_among
from sion.store.files import sion_home, write_file

BUNDLE_BYTES_MAX = 32 << 20
FILES_MAX = 4096
FOLDERS_MAX = 4096
DEPTH_MAX = 32
NAME_BYTES_MAX = 200
"""Of one file or folder. File systems take 255."""

HISTORY, SOURCE = ".history", ".source"
# Beside sion's own records: a repository's past, and code that no auditor would read.
_LEFT_OUT = (HISTORY, SOURCE, ".git", "__pycache__", ".ds_store")


def is_left_out(name: str) -> bool:
    return name.lower() in _LEFT_OUT


def skills_home() -> Path:
    return sion_home() / "skills"


@dataclass(frozen=True)
class Bundle:
    files: Mapping[str, bytes]
    data: bytes
    root: bytes
    skill: Skill
    skill_file: str

    @classmethod
    def of(cls, files: Mapping[str, bytes], folder: Path | None = None) -> Self:
        """`folder` is where they lie, for the warnings."""
        _check_size(len(files), 0)
        data = encode_bundle(files)
        _check_size(0, len(data))
        _check_paths(files)
        if (file := skill_file_among(files)) is None:
            raise BundleError(f"{folder or 'the bundle'} has no {SKILL_FILE} at its top; add one")
        named = folder.resolve().name if folder else None
        skill = decode_skill(files[file], str((folder or Path()) / file), named)
        return cls(files, data, bundle_root(data), skill, file)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        _check_size(0, len(data))
        return cls.of(decode_bundle(data, FILES_MAX))

    @classmethod
    def read(cls, path: Path) -> Self:
        """A skill's folder, its SKILL.md, or a file that holds a bundle."""
        try:
            if skill_file_among([path.name]) and path.is_file():
                path = path.parent
            if path.is_dir():
                return cls.of(read_files(path), path)
            with path.open("rb") as file:
                return cls.decode(file.read(BUNDLE_BYTES_MAX + 1))
        except OSError as error:
            name = error.filename or path
            raise BundleError(f"cannot read {name}: {error.strerror}; check the path") from None

    @staticmethod
    def kept_path(root: bytes) -> Path:
        return skills_home() / "bundles" / root.hex()

    @classmethod
    def kept(cls, root: bytes) -> Self | None:
        """This machine's copy, if it has a whole one."""
        path = cls.kept_path(root)
        data = path.read_bytes() if path.is_file() else None
        return cls.decode(data) if data is not None and bundle_root(data) == root else None

    def keep(self) -> Path:
        write_file(path := self.kept_path(self.root), self.data)
        return path

    def unpack(self, folder: Path) -> None:
        """Into a new folder. A bundle has no modes, so what names an interpreter may be run."""
        for path, content in self.files.items():
            write_file(folder / path, content, overwrite=False)
            if content.startswith(b"#!"):
                (folder / path).chmod(0o700)


def read_files(folder: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    size = 0
    for entry in _entries(folder):
        size += entry.stat().st_size
        _check_size(len(files) + 1, size)
        files[Path(entry).relative_to(folder).as_posix()] = Path(entry).read_bytes()
    return files


def _entries(top: Path) -> Iterator[os.DirEntry[str]]:
    pending = [str(top)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if is_left_out(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield entry
                else:
                    raise BundleError(
                        f"{entry.path!a} is a link or a special file; put a copy in its place"
                    )


def _check_paths(paths: Iterable[str]) -> None:
    folders: set[tuple[str, ...]] = set()
    for path in paths:
        names = tuple(path.split("/"))
        for name in names:
            if is_left_out(name):
                raise BundleError(f"a bundle may hold no {name}, and this one has {path!r}")
            if len(name) > NAME_BYTES_MAX:
                raise BundleError(f"{name[:40]!r}… is over {NAME_BYTES_MAX} letters; rename it")
        if len(names) - 1 > DEPTH_MAX:
            raise BundleError(f"{path[:40]!r}… lies over {DEPTH_MAX} folders deep; move it up")
        # A folder takes two bytes in a bundle, and a block on the disk.
        folders.update(names[:depth] for depth in range(1, len(names)))
        if len(folders) > FOLDERS_MAX:
            raise BundleError(f"a skill has at most {FOLDERS_MAX} folders; leave some out")


def _check_size(files: int, size: int) -> None:
    if files > FILES_MAX or size > BUNDLE_BYTES_MAX:
        raise BundleError(
            f"a skill is at most {FILES_MAX} files and {BUNDLE_BYTES_MAX >> 20} MiB; leave some out"
        )
