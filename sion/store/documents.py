"""Small JSON files that each hold one record and its format's version."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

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
        record = msgspec.json.decode(text, type=kind)
        fields = msgspec.json.decode(text)
        del fields["version"]
        # A mistyped name would leave its field at the default, which may be the laxer.
        for name in _unknown(fields, record):
            raise msgspec.ValidationError(f"it has no use for the field {name[:40]!a}")
        return record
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


def _unknown(fields: dict[str, Any], record: msgspec.Struct) -> Iterator[str]:
    for name, saved in fields.items():
        if name not in record.__struct_fields__:
            yield name
        elif isinstance(inner := getattr(record, name), msgspec.Struct):
            yield from _unknown(saved, inner)
