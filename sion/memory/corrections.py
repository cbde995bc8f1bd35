"""What members have said to an agent. Only these can earn it a reverie."""

from sion.memory.account import Member
from sion.memory.atoms import Atom, Origin
from sion.memory.contents import Contents

CORRECTION = "correction"
LENGTH_MAX = 4000


def keep(
    contents: Contents, member: Member, text: str, *, origin: Origin, message: str, place: str
) -> int:
    """Once for each `message`, which is its id. `place` is its thread, or else its session."""
    for number in contents.labelled(label := f"message {message}"):
        return number
    details = {"place": place}
    said = Atom(CORRECTION, member.name, "said", text[:LENGTH_MAX], origin, details=details)
    return contents.append(said, [label])
