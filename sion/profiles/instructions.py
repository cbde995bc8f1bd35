"""Changing a profile's instructions, and keeping those that it had. Everything here blocks."""

from pathlib import Path

from msgspec.structs import replace

from sion.profiles.store import Profile, ProfileError, Profiles
from sion.store.files import locked, write_file
from sion.text import read_text


def change(profile: Profile, instructions: str | None) -> Path:
    """Returns the file with the old ones. Other changes since `profile` was read stay."""
    profiles, folder = Profiles(), _folder(profile)
    with locked(folder / "lock"):
        current = profiles.load(profile.name)
        if (old := current.settings.instructions) != profile.settings.instructions:
            raise ProfileError(
                f"the instructions of {profile.name} were changed meanwhile, and stay as they are "
                "now; run the command again"
            )
        kept = folder / f"{_latest(folder) + 1}.txt"
        write_file(kept, (old or "").encode(), overwrite=False)
        settings = replace(current.settings, instructions=instructions)
        profiles.save(replace(current, settings=settings), overwrite=True)
    return kept


def undo(profile: Profile) -> Path:
    """It is a change like any other, so it can itself be undone."""
    if not (latest := _latest(folder := _folder(profile))):
        raise ProfileError(f"{profile.name} has no earlier instructions; --apply keeps them")
    return change(profile, read_text(folder / f"{latest}.txt", "the instructions") or None)


def _folder(profile: Profile) -> Path:
    return Profiles().folder_of(profile.name) / "earlier-instructions"


def _latest(folder: Path) -> int:
    return max(
        (int(each.stem) for each in folder.glob("*.txt") if each.stem.isdecimal()), default=0
    )
