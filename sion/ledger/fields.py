"""The kinds of value that operations and events are made of, and how each is written down."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from sion.errors import SionError
from sion.ledger.money import AMOUNT_MAX, format_usd

PULSE_MAX = 2**62
PAYEES_MAX = 4096
CARD_BYTES_MAX = 2048

Id = Annotated[bytes, Meta(min_length=32, max_length=32)]
Amount = Annotated[int, Meta(ge=0, le=AMOUNT_MAX)]
Pulse = Annotated[int, Meta(ge=0, le=PULSE_MAX)]
Payees = Annotated[tuple[Id, ...], Meta(max_length=PAYEES_MAX)]

T = TypeVar("T")


class InvalidOperation(SionError, ValueError):
    """A field that no state of the ledger would accept. A node rejects its bytes as malformed."""


def check_text(what: str, text: str, bytes_max: int | None = None) -> int:
    """Returns its size in bytes."""
    try:
        size = len(text.encode())
    except UnicodeError:
        raise InvalidOperation(f"the {what} is not valid Unicode; write it in UTF-8") from None
    if bytes_max is not None and size > bytes_max:
        raise InvalidOperation(f"the {what} is {size} bytes; shorten it to {bytes_max}")
    return size


def check_name(what: str, name: str, bytes_max: int) -> None:
    if not (0 < len(name) <= bytes_max and all("!" <= letter <= "~" for letter in name)):
        raise InvalidOperation(
            f"{what} is 1 to {bytes_max} visible ASCII characters, without spaces, "
            f"not {name[:80]!a}"
        )


def check_amount(amount: int) -> None:
    if not 0 < amount <= AMOUNT_MAX:
        raise InvalidOperation(
            f"an amount must be above zero and at most {format_usd(AMOUNT_MAX)} USD"
        )


def check_range(what: str, number: int, low: int, high: int) -> None:
    if not low <= number <= high:
        raise InvalidOperation(f"{what} must be from {low} to {high}, not {number}")


def check_set(what: str, items: Sequence[Any], count_max: int) -> None:
    """Sorted, so that a set has one encoding and can be searched as it is stored."""
    if len(items) > count_max:
        raise InvalidOperation(f"a list holds at most {count_max} {what}, not {len(items)}")
    if any(left >= right for left, right in pairwise(items)):
        raise InvalidOperation(f"{what} must be sorted and distinct: tuple(sorted(set(items)))")


def short(identifier: bytes) -> str:
    """An id as sentences show it."""
    return identifier[:4].hex()


def decode_canonical(data: bytes, kind: type[T]) -> T:
    """Decodes MessagePack that has exactly one spelling, so that equal values hash alike."""
    try:
        value = msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if msgspec.msgpack.encode(value) != data:
        raise ValueError("not in canonical form")
    return value


def readable(value: Any) -> Any:
    """A record as JSON for people: ids in hex, and each amount as a decimal under `NAME_usd`."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, IntEnum):
        return value.name.lower()
    if isinstance(value, tuple | list):
        return [readable(item) for item in value]
    if not isinstance(value, msgspec.Struct):
        return value
    fields = {}
    for name, is_amount in _amount_fields(type(value)).items():
        item = getattr(value, name)
        if is_amount:
            fields[f"{name}_usd"] = None if item is None else format_usd(item)
        else:
            fields[name] = readable(item)
    return fields


_AMOUNT_FIELDS: dict[type, dict[str, bool]] = {}


def _amount_fields(kind: type[msgspec.Struct]) -> dict[str, bool]:
    if kind not in _AMOUNT_FIELDS:
        _AMOUNT_FIELDS[kind] = {
            field.name: field.type in (Amount, Amount | None)
            for field in msgspec.structs.fields(kind)
        }
    return _AMOUNT_FIELDS[kind]
