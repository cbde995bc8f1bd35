"""Disk space for a copy of a chain."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from sion.errors import SionError
from sion.store.files import StoreError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def room_for(size: int, folder: Path, way_out: str) -> Iterator[None]:
    """Refuses before it fills a disk that a node may share, and explains one that fills anyway."""
    needs = f"{folder} has no room for a copy of about {size / 1e6:,.1f} MB"
    if (free := shutil.disk_usage(folder).free) < size:
        raise SionError(f"{needs} ({free / 1e6:,.1f} MB are free); {way_out}")
    try:
        yield
    except (OSError, StoreError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, lmdb.DiskError) or getattr(cause, "errno", None) in _FULL:
            raise SionError(f"{needs}; {way_out}") from None
        raise
