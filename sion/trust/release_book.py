"""Each publisher's latest release of each skill, while it is Active, under its index entry's id."""

from collections.abc import Iterable

from msgspec import Struct

from sion.ledger.claims import ClaimFalsified, ClaimIndexed, ClaimInfo, IndexEntry, index_id
from sion.ledger.events import Event
from sion.ledger.view import View
from sion.store.records import Tables
from sion.trust.books import Book, Entry
from sion.trust.releases import KEY_PREFIX, BadRelease, Release, index_key

BOOK = Book("releases")


class Live(Struct, frozen=True):
    info: ClaimInfo
    release: Release

    @property
    def text(self) -> str:
        return f"{self.release.name.replace('-', ' ')}\n{self.release.description}"

    @property
    def entry(self) -> Entry:
        info = self.info
        names = info.id, info.claim.issuer, self.release.name
        return Entry(names, info.state.valid_until, [info.id])


def read_release(view: View, key: bytes, now: int) -> Live | None:
    entry = view.load(IndexEntry, key)
    info = view.claim(entry.claim, now) if entry else None
    if entry is None or info is None or info.status != "Active":
        return None
    try:
        release = Release.of(info)
        for audit in filter(None, (view.claim(each, now) for each in release.audits)):
            release.audit(audit)
    except BadRelease:
        return None
    return Live(info, release) if index_key(release.name) == entry.key else None


def touched_by(tables: Tables, events: Iterable[Event]) -> set[bytes]:
    keys = set()
    for event in events:
        match event:
            case ClaimIndexed() if event.key.startswith(KEY_PREFIX):
                keys.add(index_id(event.issuer, event.key))
            case ClaimFalsified():
                keys |= BOOK.below(tables, event.claim)
    return keys
