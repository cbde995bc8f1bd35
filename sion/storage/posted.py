"""Which file each deal was posted for from this home.

Its owner named the file, so accepting such a deal by hand need follow no locator.
"""

import os
from pathlib import Path

from sion.store.files import sion_home, write_file


def note_posted(deal: bytes, file: Path) -> None:
    write_file(_note(deal), os.fsencode(file.resolve()))


def posted_file(deal: bytes) -> Path | None:
    try:
        file = Path(os.fsdecode(_note(deal).read_bytes()))
    except FileNotFoundError:
        return None
    return file if file.is_file() else None


def copy_path(name: str) -> Path:
    """For the bytes of one deal, where their original may change before a provider comes."""
    return _copies() / name


def drop_copy(deal: bytes) -> None:
    """For a deal that is closed. A file that its owner named stays."""
    if (file := posted_file(deal)) and file.parent == _copies().resolve():
        file.unlink(missing_ok=True)


def _copies() -> Path:
    return sion_home() / "storage" / "copies"


def _note(deal: bytes) -> Path:
    return sion_home() / "storage" / "posted" / deal.hex()
