"""A set of files as one byte string, and the root that commits to it.

A bundle is `MAGIC`, a version (1 byte) and the number of files (4 bytes). Each file follows, in
the order of its path's bytes: the path's length (2), the content's length (8), the path and the
content. Integers are little-endian.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from sion.crypto.merkle import packed_root
from sion.errors import SionError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

MAGIC = b"sion bundle\0"
VERSION = 1
LEAF_BYTES = 4096
PATH_BYTES_MAX = 1024

_HEADER = struct.Struct("<BI")
_FILE_HEADER = struct.Struct("<HQ")


class BundleError(SionError):
    """Files that could not be unpacked the same way on every system."""


def bundle_root(data: ReadableBuffer) -> bytes:
    """The Merkle root of any contiguous buffer, such as a mapped file, in constant memory."""
    return packed_root(data, LEAF_BYTES)


def encode_bundle(files: Mapping[str, bytes]) -> bytes:
    """The one encoding of these files, whatever their order in `files`."""
    paths = sorted(files)
    for path in paths:
        if problem := _path_problem(path):
            raise BundleError(f"the path {path[:80]!a} {problem}")
    _check_no_clash(paths)
    parts = [MAGIC, _HEADER.pack(VERSION, len(paths))]
    for path in paths:
        content = files[path]
        parts += _FILE_HEADER.pack(len(path), memoryview(content).nbytes), path.encode(), content
    return b"".join(parts)


def decode_bundle(data: bytes, files_max: int | None = None) -> dict[str, bytes]:
    """Refuses all that `encode_bundle` would not have written, so every path is safe to unpack."""
    if not data.startswith(MAGIC):
        raise BundleError("these bytes are not a bundle")
    files: dict[str, bytes] = {}
    try:
        version, count = _HEADER.unpack_from(data, len(MAGIC))
        if version != VERSION:
            raise BundleError(f"the bundle has version {version}, not {VERSION}; upgrade sion")
        if files_max is not None and count > files_max:
            raise BundleError(f"the bundle has {count} files; the most is {files_max}")
        end = len(MAGIC) + _HEADER.size
        for _ in range(count):
            path_bytes, content_bytes = _FILE_HEADER.unpack_from(data, end)
            start = end + _FILE_HEADER.size + path_bytes
            end = start + content_bytes
            files[data[start - path_bytes : start].decode("latin-1")] = data[start:end]
    except (struct.error, OverflowError):
        raise BundleError("the bundle is cut short") from None
    if encode_bundle(files) != data:
        raise BundleError("the bundle is cut short, or is not in its one encoding")
    return files


def _path_problem(path: str) -> str | None:
    if not path:
        return "is empty; give the file a name"
    if len(path) > PATH_BYTES_MAX:
        return f"is over {PATH_BYTES_MAX} characters long; shorten it"
    if not (path.isascii() and path.isprintable()):
        return "has a character outside printable ASCII; rename the file"
    if path[0] == "/" or (path[0].isalpha() and path[1:2] == ":"):
        return "is absolute; make it relative to the bundle's top folder"
    if "\\" in path:
        return "has a backslash; separate folders with '/'"
    parts = path.split("/")
    if ".." in parts:
        return "leaves its folder through '..'; move the file inside the bundle"
    if "" in parts or "." in parts:
        return "has an empty or '.' part; write it like 'folder/file'"
    return None


def _check_no_clash(paths: Iterable[str]) -> None:
    """Refuses what would collide on a file system that ignores case."""
    # With '/' ending each and lower case throughout, a path sorts just before whatever it hides.
    folded = sorted((path.lower() + "/", path) for path in paths)
    for (first_folded, first), (second_folded, second) in pairwise(folded):
        if second_folded == first_folded:
            raise BundleError(f"the paths {first!r} and {second!r} differ only in case; rename one")
        if second_folded.startswith(first_folded):
            raise BundleError(f"{first!r} is both a file and a folder of {second!r}; rename one")
        for one, other in zip(first.split("/"), second.split("/"), strict=False):
            if one.lower() != other.lower():
                break
            if one != other:
                raise BundleError(
                    f"the folders {one!r} and {other!r} differ only in case; rename one"
                )
