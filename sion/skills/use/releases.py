"""Checking an installed release against the ledger and its root, and taking it out of use."""

import itertools
import os
from typing import TYPE_CHECKING

from sion.client import Client
from sion.errors import SionError
from sion.skills.bundles import Bundle
from sion.skills.sources import Installed, read_source
from sion.skills.use.folders import Found
from sion.store.files import locked, sync_folder

if TYPE_CHECKING:
    from sion.skills.supply.standing import Standing


class Withheld(SionError):
    def __init__(self, why: str, aside: str | None = None) -> None:
        super().__init__(why)
        self.aside = aside
        """The word with which it is out of use for good, if it is."""


async def standing_of(client: Client, name: str, installed: Installed) -> "Standing":
    from sion.skills.supply.standing import standing

    try:
        return await standing(client, installed)
    except SionError as error:
        raise Withheld(f"skill {name} is withheld for this run: {error}") from None


def checked_bundle(found: Found, installed: Installed) -> Bundle:
    """A release's files as they are now. It blocks."""
    try:
        if (bundle := Bundle.read(found.folder)).root.hex() == installed.root:
            return bundle
        why = "its files have changed"
    except SionError as error:
        why = str(error)
    raise Withheld(
        f"skill {found.skill.name} is withheld until `sion skill install` puts back the files of "
        f"release {installed.release[:16]}: {why}"
    )


def set_aside(found: Found, installed: Installed, word: str) -> str:
    """Returns where it is now, in words. Another process may be doing the same. It blocks."""
    folder = found.folder
    name = f"{folder.name}.{word}-{installed.release[:8]}"
    try:
        with locked(folder.parent / ".lock"):
            # By now another release may stand in its place.
            if read_source(folder).installed == installed:
                names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
                name = next(each for each in names if not os.path.lexists(folder.parent / each))
                folder.rename(folder.parent / name)
                sync_folder(folder.parent)
    except (OSError, SionError) as error:
        return f"its folder could not be renamed ({error})"
    return f"its folder is now {name}"
