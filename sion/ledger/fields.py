"""The kinds of value that operations and events are made of, and how each is written down."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from sion.ledger.money import AMOUNT_MAX, format_usd

PULSE_MAX = 2**62
PAYEES_MAX = 4096
CARD_BYTES_MAX = 2048

Id = Annotated[bytes, Meta(min_length=32, max_length=32)]
Amount = Annotated[int, Meta(ge=0, le=AMOUNT_MAX)]
Pulse = Annotated[int, Meta(ge=0, le=PULSE_MAX)]
Payees = Annotated[tuple[Id, ...], Meta(max_length=PAYEES_MAX)]

T = TypeVar("T")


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
