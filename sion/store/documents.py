"""Small JSON files that each hold one record and its format's version."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from sion.store.files import StoreError, check_version, write_file

T = TypeVar("T", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    version: int


def read_document(path: Path, kind: type[T], version: int) -> T | None:
    """None if there is no such file."""
    try:
        saved = path.read_bytes()
        text = saved.decode(json.detect_encoding(saved))
        check_version(path, msgspec.json.decode(text, type=_Versioned).version, version)
        return msgspec.json.decode(text, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StoreError(f"{path} is damaged ({error}); mend it or delete it") from None


def write_document(
    path: Path, record: msgspec.Struct, version: int, *, overwrite: bool = True
) -> None:
    content = msgspec.json.encode({"version": version, **msgspec.to_builtins(record)})
    write_file(path, msgspec.json.format(content) + b"\n", overwrite=overwrite)
