"""A program that writes out one moment of a state's LMDB: its checkpoint, then a copy of it all.

It is a process of its own since a damaged file can kill whoever maps it. Also, a reader that is
killed keeps its slot, and the node's file then grows without end. This one ends tidily as soon as
nobody reads its output, however its parent ended.
"""

import sys
from contextlib import suppress
from pathlib import Path

import lmdb

HINDERED = 3
"""The exit code of a failure that is no sign of damage."""


def _begin(environment: lmdb.Environment) -> lmdb.Transaction:
    while True:
        try:
            return environment.begin()
        except lmdb.MapResizedError:
            environment.set_mapsize(0)  # adopts the node's


def _write_out(folder: Path) -> None:
    # Without a lock file no node has it open, and one made here could get the wrong owner.
    lock = (folder / "lock.mdb").exists()
    with (
        lmdb.open(str(folder), readonly=True, lock=lock, max_dbs=32, lib_version=0) as environment,
        _begin(environment) as moment,
    ):
        for table, key in ((b"format", b"version"), (b"checkpoint", b"latest")):
            value = b""
            with suppress(lmdb.NotFoundError):
                opened = environment.open_db(table, txn=moment, create=False)
                value = bytes(moment.get(key, db=opened) or b"")
            print(value.hex(), flush=True)
        environment.copyfd(sys.stdout.fileno(), compact=True, txn=moment)
    if not lock and (folder / "lock.mdb").exists():
        raise lmdb.LockError("its node started meanwhile; try again")


if __name__ == "__main__":
    try:
        _write_out(Path(sys.argv[1]))
    except (lmdb.LockError, lmdb.MemoryError, lmdb.ReadersFullError, lmdb.ReadonlyError) as error:
        print(error, file=sys.stderr)
        sys.exit(HINDERED)
    except (lmdb.Error, BrokenPipeError) as error:
        sys.exit(str(error))
