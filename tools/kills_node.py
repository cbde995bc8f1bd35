"""The real `sion` command for tools/kills.py, which shows in a file what it is in the midst of.

Its first arguments are that file and the chain's limits, as three numbers.
"""

import mmap
import sys
from pathlib import Path

ACTIVITIES = ("opening", "replay", "checkpoint", "merge")
"""Each has a byte of the file, which is 1 while it lasts."""


def show(flags, activity, owner, name, when=lambda *_: True):
    method, place = getattr(owner, name), ACTIVITIES.index(activity)

    def shown(*arguments):
        if not when(*arguments):
            return method(*arguments)
        flags[place] = 1
        try:
            return method(*arguments)
        finally:
            flags[place] = 0

    setattr(owner, name, shown)


def main(path, tail_bytes, tail_blocks, resident_bytes, *command):
    from sion import cli
    from sion.ledger.chain import Chain, Limits
    from sion.ledger.storage import Storage
    from sion.store.index import SortedIndex

    with Path(path).open("r+b") as file:
        flags = mmap.mmap(file.fileno(), 0)
    show(flags, "opening", Chain, "__init__")
    show(flags, "replay", Chain, "run_again")
    show(flags, "checkpoint", Storage, "_save")
    # Only a merge gives the last argument, by which it can be stopped.
    show(flags, "merge", SortedIndex, "_write", lambda *arguments: len(arguments) == 5)
    Limits.__init__.__defaults__ = int(tail_bytes), int(tail_blocks), int(resident_bytes)
    cli.main(list(command))


if __name__ == "__main__":
    main(*sys.argv[1:])
