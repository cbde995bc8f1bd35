"""What a person has typed to a profile, for the arrow keys. Everything here blocks."""

from sion.agent.redaction import Redactor
from sion.profiles.store import Profiles
from sion.store.records import Records, Tables

ENTRIES_MAX = 1000
ENTRY_CHARACTERS_MAX = 10_000

_VERSION = 1
_ENTRIES = "entries"


class History:
    def __init__(self, profile: str) -> None:
        self._folder = Profiles().folder_of(profile) / "history"

    def entries(self) -> list[str]:
        """Oldest first."""
        with self._open() as records:
            return records.read(lambda tables: [text.decode() for _, text in tables.scan(_ENTRIES)])

    def add(self, text: str) -> None:
        # Loaded anew, since a secret may have been stored while the talk went on.
        entry = Redactor.load()(text).encode(errors="replace")

        def append(tables: Tables) -> None:
            keys = [key for key, _ in tables.scan(_ENTRIES)]
            if keys and tables.get(_ENTRIES, keys[-1]) == entry:
                return
            tables.put(_ENTRIES, (int.from_bytes(keys[-1]) + 1 if keys else 0).to_bytes(8), entry)
            for key in keys[: max(0, len(keys) + 1 - ENTRIES_MAX)]:
                tables.delete(_ENTRIES, key)

        if text.strip() and len(text) <= ENTRY_CHARACTERS_MAX:
            with self._open() as records:
                records.write(append)

    def _open(self) -> Records:
        return Records(self._folder, _VERSION, [_ENTRIES])
