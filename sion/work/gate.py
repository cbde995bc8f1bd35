"""Who may start, steer or stop work. No model has a part in it."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from sion.channels import Author
from sion.work.rules import Admission, Watch

_STOP = re.compile(r"(?:[/!]?stop|cancel)[ .!]*")
_COURTESY = re.compile(r"@[\w-]+(?:\.[\w-]+)*(?::[\w-]+(?:\.[\w-]+)+)?(?:\[bot\])?|\bplease\b|[,:]")
_STOP_LENGTH_MAX = 200


class Standing(StrEnum):
    LISTED = "listed"
    UNLISTED = "unlisted"
    BOT = "bot"
    """One on the watch's list."""
    OTHER_BOT = "other bot"


class Cell(NamedTuple):
    standing: Standing
    admission: Admission

    @property
    def directs(self) -> bool:
        """Whether it may answer, unblock or stop work."""
        return self.standing is Standing.LISTED or self.admission is Admission.EXPLICIT


def standing_of(watch: Watch, author: Author) -> Standing:
    # The list of bots comes first, since not every messenger says who is one.
    if any(handle in watch.bots for handle in author.handles):
        return Standing.BOT
    if author.is_bot:
        return Standing.OTHER_BOT
    is_listed = any(handle in watch.people for handle in author.handles)
    return Standing.LISTED if is_listed else Standing.UNLISTED


@lru_cache(4096)
def cell_of(watch: Watch, author: Author, addressed: bool) -> Cell:
    match standing := standing_of(watch, author):
        case Standing.LISTED:
            return Cell(standing, Admission.EXPLICIT if addressed else watch.listed_unaddressed)
        case Standing.UNLISTED:
            others = watch.unlisted_addressed if addressed else watch.unlisted_unaddressed
            return Cell(standing, others)
        case Standing.BOT:
            return Cell(standing, Admission.INFERRED)
    return Cell(standing, Admission.IGNORE)


def is_stop(text: str) -> bool:
    if len(text) > _STOP_LENGTH_MAX:
        return False
    return bool(_STOP.fullmatch(_COURTESY.sub(" ", text.lower()).strip()))
