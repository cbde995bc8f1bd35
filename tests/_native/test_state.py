from random import Random

import pytest

from sion._native.runs import RunSet, sorted_run
from sion._native.state import SLOT_RECORD_BYTES, State
from sion._native.tree import DamagedState
from sion.ledger.proofs import ObjectProof
from tests.ledger.harness import leaves_of, plain_root


class Stored:
    """A state whose pages are saved in a dict."""

    def __init__(self):
        self.pages, self.slots = {}, RunSet([])
        self.state = State(0, bytes(32), self.slots, self.read)

    def read(self, keys):
        return [self.pages.get(key) for key in keys]

    def block(self, writes):
        """Returns the money that it created."""
        for key, value in writes.items():
            self.state.put(key, value)
        self.root, records, created = self.state.seal()
        self.slots = RunSet([*self.slots.runs, sorted_run(records, SLOT_RECORD_BYTES)])
        self.state.slots = self.slots
        return created

    def save(self):
        self.pages.update(self.state.take_unsaved_pages())

    def reopen(self):
        self.save()
        self.state = State(self.state.size, self.root, self.slots, self.read)


def some_key(random):
    return bytes([random.choice([1, 63, 64, 254])]) + random.randbytes(32)


def money(plain):
    held = (value for key, value in plain.items() if key[0] < 64 and len(value) >= 8)
    return sum(int.from_bytes(value[:8], "little") for value in held)


@pytest.mark.parametrize("seed", range(3))
def test_the_state_agrees_with_a_dict_through_evictions_and_restarts(seed):
    random, stored, plain = Random(seed), Stored(), {}
    for _ in range(40):
        keys = [some_key(random) for _ in range(random.choice([0, 1, 5, 70]))]
        keys += random.sample(list(plain), min(len(plain), random.choice([0, 3, 40])))
        writes = {
            key: (random.randbytes(5) + bytes(3) + random.randbytes(1500))[:size]
            for key in keys
            for size in [random.choice([0, 1, 8, 8, 9, 100, 1500])]
        }
        before = money(plain)
        plain |= {key: value for key, value in sorted(writes.items()) if value or key in plain}
        assert stored.block(writes) == money(plain) - before
        assert stored.root == plain_root(plain)
        for step in random.choices([stored.save, stored.state.evict, stored.reopen], k=2):
            step()
        for key in [*keys[:3], *keys[-3:], some_key(random)]:
            proven = ObjectProof(*stored.state.prove(key)).value(key, stored.root)
            assert proven == stored.state.get(key) == plain.get(key, b"")
    assert list(leaves_of(stored.state)) == sorted(plain.items())


@pytest.mark.parametrize("size", [63, 64, 65, 4095, 4096, 4097])
def test_a_reopened_state_grows_past_the_edge_of_a_page(size):
    random, stored, plain = Random(size), Stored(), {}
    for count in (size - 1, 1, 1):
        writes = dict.fromkeys(sorted(some_key(random) for _ in range(count)), b"value")
        plain |= writes
        stored.block(writes)
        assert stored.root == plain_root(plain)
        stored.reopen()


def test_eviction_frees_all_that_is_saved_and_nothing_else():
    random, stored = Random(1), Stored()
    stored.block({some_key(random): bytes(random.randrange(200)) for _ in range(300)})
    full = stored.state.resident_bytes
    stored.state.evict()
    assert stored.state.resident_bytes == full > 0
    stored.save()
    stored.state.evict()
    assert stored.state.resident_bytes == 0


def test_a_page_that_is_missing_cut_or_altered_is_refused():
    random, stored = Random(2), Stored()
    plain = {some_key(random): b"value" for _ in range(3)}
    key = min(plain)
    stored.block(plain)
    stored.save()
    for name, page in stored.pages.copy().items():
        places = range(0, len(page), 1 if name[0] == 0 else 97)
        altered = [page[:at] + bytes([page[at] ^ 128]) + page[at + 1 :] for at in places]
        for damaged in (None, *altered, *(page[:at] for at in places)):
            stored.pages[name] = damaged
            stored.reopen()
            with pytest.raises(DamagedState, match=f"page {name[0]}/0 of the stored state"):
                stored.state.get(key)
        stored.pages[name] = page
        assert stored.state.get(key) == b"value"


@pytest.mark.parametrize(("slot", "size"), [(0, 3), (2, 3), (3, 3), (3, 4), (2**55, 3)])
def test_an_index_that_names_the_wrong_slot_is_refused(slot, size):
    stored, key = Stored(), b"\1" * 33
    stored.block({key: b"own", b"\2" * 33: b"another's"})
    stored.save()
    slots = RunSet([sorted_run(key + slot.to_bytes(7), SLOT_RECORD_BYTES)])
    for use in (State.get, lambda state, key: state.put(key, b"new")):
        with pytest.raises(DamagedState, match=f"slot {slot}"):
            use(State(size, stored.root, slots, stored.read), key)


@pytest.mark.parametrize("key", [b"", b"\1" * 32, b"\1" * 34, bytes(33), b"\xff" * 33])
def test_a_key_of_the_wrong_size_or_a_reserved_kind_is_refused(key):
    state = Stored().state
    for use in (state.get, state.prove, lambda key: state.put(key, b"value")):
        with pytest.raises(ValueError, match=r"33 bytes|ends of the key space"):
            use(key)
