"""What the bookkeeper takes from the state when the events that made it are not in the history."""

from dataclasses import dataclass, field

from sion.ledger.chain import Chain
from sion.ledger.claims import ClaimIndexed, IndexEntry
from sion.ledger.events import CardChanged, Event
from sion.ledger.objects import Kind
from sion.ledger.tasks import Task
from sion.ledger.view import View
from sion.trust.record_book import funders

OBJECTS_AT_ONCE = 1000

_KINDS = (Kind.TASK, Kind.CARD, Kind.INDEX)
FIRST_KEY = _KINDS[0].key(bytes(32))


@dataclass
class Seeds:
    next: bytes | None
    """The key to go on after, if there may be more."""
    height: int = 0
    events: list[Event] = field(default_factory=list)
    """Only for the offers and releases that they name."""
    results: list[tuple[bytes, bytes]] = field(default_factory=list)
    """Each result that counts against its worker if it is falsified, with that worker."""


def read_seeds(chain: Chain, after: bytes) -> Seeds:
    seeds = Seeds(after)
    for _ in range(OBJECTS_AT_ONCE):  # one at a time, so that no block waits for them all
        if seeds.next is None:
            break
        with chain.reading() as (state, header):
            key = state.next_key(seeds.next)
            if key[0] in _KINDS:
                _take(seeds, View(state.get), key)
                seeds.next = key
            else:
                seeds.next = next((kind.key(bytes(32)) for kind in _KINDS if kind > key[0]), None)
        seeds.height = header.height
    return seeds


def _take(seeds: Seeds, view: View, key: bytes) -> None:
    kind, identifier = key[0], key[1:]
    if kind == Kind.CARD:
        seeds.events.append(CardChanged(identifier, identifier, identifier))
    elif kind == Kind.INDEX and (entry := view.load(IndexEntry, identifier)):
        seeds.events.append(ClaimIndexed(entry.claim, entry.owner, entry.key))
    elif kind == Kind.TASK and (task := view.load(Task, identifier)):
        hirers = task.poster, task.refund_to, *funders(view, identifier)
        if task.result and task.worker and task.worker not in hirers:
            seeds.results.append((task.result, task.worker))
