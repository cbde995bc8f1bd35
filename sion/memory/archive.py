"""A whole log as one encrypted file: a summary and then each atom, each behind its length."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, TypeVar

import msgspec
from msgspec import Struct

from sion.memory.cipher import BadArchive, decrypted, encrypted
from sion.memory.contents import COMMITS, Contents, packed
from sion.memory.log import MemoryLog
from sion.store.files import write_file

_LENGTH_BYTES = 4

T = TypeVar("T")


class Summary(Struct, frozen=True, array_like=True):
    size: int
    root: bytes


class Copied(Struct, frozen=True, array_like=True):
    """An atom on its way to another folder."""

    stub: bytes
    text: bytes | None
    pulse: int | None
    """That of the commit which ended with it, if one did."""


def write_archive(log: MemoryLog, seed: bytes, path: Path) -> Summary:
    """Of one snapshot, so that each missing text has its erasure. It blocks."""

    def write(contents: Contents) -> Summary:
        summary = Summary(contents.size, contents.tree.root(contents.size))
        atoms = (
            Copied(contents.row(number).encoded, contents.text(number), pulse_at(contents, number))
            for number in range(contents.size)
        )
        write_file(path, encrypted(map(_framed, chain([summary], atoms)), seed, log.id))
        return summary

    return log.read(write)


def read_archive(
    file: IO[bytes], seeds: Iterable[bytes], log: bytes
) -> tuple[Summary, Iterator[Copied]]:
    frames = _frames(decrypted(file, seeds, log))
    return _decoded(next(frames, b""), Summary), (_decoded(each, Copied) for each in frames)


def pulse_at(contents: Contents, number: int) -> int | None:
    noted = contents.tables.get(COMMITS, packed(number + 1))
    return None if noted is None else int.from_bytes(noted[-8:], "big")


def _framed(record: object) -> bytes:
    encoded = msgspec.msgpack.encode(record)
    return len(encoded).to_bytes(_LENGTH_BYTES, "big") + encoded


def _frames(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= (end := _LENGTH_BYTES + int.from_bytes(held[:_LENGTH_BYTES], "big")):
            yield bytes(held[_LENGTH_BYTES:end])
            del held[:end]
    if held:
        raise BadArchive("it ends within an atom")


def _decoded(frame: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(frame, type=kind)
    except msgspec.DecodeError:
        raise BadArchive("it decrypts to something other than a log") from None
