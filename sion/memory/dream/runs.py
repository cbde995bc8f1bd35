"""The atom that ends each run. The latest says where the next window starts."""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from sion.memory.atoms import Atom, Origin, of_kind
from sion.memory.contents import Contents

DREAM = "dream"
"""The atom's kind, and the author of all that a run writes."""
WASTED_MAX = 5
RETRY_SECONDS = (600, 1800, 7200, 21_600, 43_200)
"""After each failure in a row. The last goes on for a model that does not answer at all."""


class Rejection(Struct, frozen=True):
    """It has none of the words proposed, which erasing their sources would miss."""

    what: str
    why: str


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True):
    model: str = ""
    window: tuple[int, int] = (0, 0)
    """From the first atom, up to but without the second."""
    changes: tuple[str, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    failure: str | None = None
    failures: int = 0
    """This model's, in a row."""
    wasted: int = 0
    """Those among them for which it may have been paid."""

    @property
    def next_start(self) -> int:
        return self.window[0 if self.failure else 1]

    @property
    def has_given_up(self) -> bool:
        return self.wasted >= WASTED_MAX

    @property
    def retry_seconds(self) -> int:
        return RETRY_SECONDS[min(self.failures, len(RETRY_SECONDS)) - 1] if self.failure else 0

    @property
    def summary(self) -> str:
        if self.failure:
            return f"failed, and changed nothing: {self.failure}"
        refused = [f"{len(self.rejected)} rejected"] * bool(self.rejected)
        return ", ".join([*(self.changes or ["nothing to change"]), *refused])


class Last(NamedTuple):
    number: int
    at_seconds: float
    run: Run


def last_run(contents: Contents) -> Last:
    """Before the first, an empty one with the number -1."""
    for number, atom in contents.kept(contents.labelled(of_kind(DREAM))):
        return Last(number, atom.origin.at_seconds, msgspec.convert(atom.details, Run))
    return Last(-1, 0, Run())


def keep(contents: Contents, run: Run, origin: Origin) -> None:
    details = msgspec.to_builtins(run)
    contents.append(Atom(DREAM, DREAM, "ran", run.summary, origin, details=details))
