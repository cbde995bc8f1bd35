"""Remembering, forgetting and erasing atoms."""

from collections.abc import Sequence

from sion.errors import SionError
from sion.memory.atoms import KINDS, SEARCHED, Atom, Origin
from sion.memory.contents import Contents

RETRACTION, ERASURE = "retraction", "erasure"


def remember(contents: Contents, atom: Atom, replaces: Sequence[int] = ()) -> int:
    if atom.kind not in KINDS:
        raise SionError(f"{atom.kind[:40]!r} is not a kind of atom; use one of {', '.join(KINDS)}")
    for number in replaces:
        _check_plain(contents, number)
    return contents.append(atom, [SEARCHED], revises=replaces)


def forget(contents: Contents, number: int, reason: str, origin: Origin) -> int:
    """It is no longer in force, and recall still shows it."""
    _check_plain(contents, number)
    retraction = Atom(RETRACTION, f"atom-{number}", "was forgotten", reason, origin)
    return contents.append(retraction, revises=[number])


def erase(contents: Contents, numbers: Sequence[int], reason: str, origin: Origin) -> int:
    """Their texts are destroyed. The log shows that, with who did it and why."""
    for number in numbers:
        if contents.get(number) is None:
            raise SionError(f"atom {number} is erased already")
    return erase_unread(contents, numbers, reason, origin)


def erase_unread(contents: Contents, numbers: Sequence[int], reason: str, origin: Origin) -> int:
    """For texts that are damaged or missing, and so cannot be read first."""
    erasure = Atom(ERASURE, f"atom-{numbers[0]}", "was erased", reason, origin)
    return contents.append(erasure, erases=numbers)


def _check_plain(contents: Contents, number: int) -> None:
    atom = contents.get(number)
    if atom and atom.kind not in KINDS:
        raise SionError(f"atom {number} is a {atom.kind}, which is not forgotten or replaced so")
    if later := contents.revisions(number):
        raise SionError(f"atom {number} is no longer in force, since atom {later[0]}")
