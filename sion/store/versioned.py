"""A file that holds one typed record, after its format's version and before its checksum."""

from pathlib import Path
from typing import TypeVar

import msgspec
from blake3 import blake3

from sion.store.files import StoreError, check_version, write_file

_CHECKSUM_BYTES = 16

T = TypeVar("T")


def write_record(path: Path, version: int, record: object) -> None:
    content = bytes([version]) + msgspec.msgpack.encode(record)
    try:
        write_file(path, [content, blake3(content).digest(_CHECKSUM_BYTES)])
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error


def read_record(path: Path, version: int, kind: type[T], advice: str) -> T | None:
    """None if there is no such file. `advice` is what to do about a damaged one."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    if not content or blake3(content).digest(_CHECKSUM_BYTES) != checksum:
        raise StoreError(f"{path} is damaged; {advice}")
    check_version(path, content[0], version)
    try:
        return msgspec.msgpack.decode(content[1:], type=kind)
    except msgspec.DecodeError:
        raise StoreError(f"{path} holds another kind of record; {advice}") from None
