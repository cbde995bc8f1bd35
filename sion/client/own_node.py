"""Where the node of one's own chain last listened, which is where clients look by default."""

from pathlib import Path

from msgspec import Struct

from sion.store.documents import read_document, write_document
from sion.store.files import sion_home

_VERSION = 1


class Address(Struct, frozen=True):
    url: str
    process: int


def chain_folder() -> Path:
    return sion_home() / "chain"


def recorded_address() -> Address | None:
    return read_document(chain_folder() / "address.json", Address, _VERSION)


def record_address(address: Address) -> None:
    write_document(chain_folder() / "address.json", address, _VERSION)
