"""What a host keeps on its machine for one profile at one gateway. Everything here blocks."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from sion.errors import SionError
from sion.server.gateway.protocol import Hex
from sion.store.documents import read_document, write_document
from sion.store.files import InUse, locked, sion_home

MACHINE_VERSION = 1
NUMBERING_VERSION = 1

# More messages than a gateway passes on between two starts, and only a second in nanoseconds.
_NUMBERS_APART = 10**9


class _Machine(Struct):
    id: Hex


class _Numbering(Struct):
    gateway_first: int
    own_first: int


@dataclass(frozen=True)
class Place:
    machine: str
    """This machine's id, by which a gateway knows who may have run a message."""
    numbering: Path

    def offset_for(self, gateway_first: int) -> int:
        """What to add to the numbers of a gateway that began at that one.

        A session drops words that are numbered below what it has heard. So each start of the
        gateway gets a higher range here, whatever became of its clock and its files.
        """
        kept = read_document(self.numbering, _Numbering, NUMBERING_VERSION)
        if kept is None or kept.gateway_first != gateway_first:
            lowest = kept.own_first + _NUMBERS_APART if kept else 0
            kept = _Numbering(gateway_first, max(lowest, time.time_ns()))
            write_document(self.numbering, kept, NUMBERING_VERSION)
        return kept.own_first - gateway_first


@contextmanager
def taken_place(name: str) -> Iterator[Place]:
    folder = sion_home() / "hosts"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / f"{name}.lock", wait=False))
        except InUse:
            raise SionError(
                "another process here hosts that profile at that gateway; stop it first"
            ) from None
        with locked(folder / "lock"):
            if not (machine := read_document(folder / "machine.json", _Machine, MACHINE_VERSION)):
                machine = _Machine(secrets.token_hex(32))
                write_document(folder / "machine.json", machine, MACHINE_VERSION)
        yield Place(machine.id, folder / f"{name}.json")
