"""The state's stored pages, which the native state and `auditing` must read alike.

An input names a page and has its content. Its root may be mended, as a faulty writer's would be.
The page after the last stands for the index of keys.
"""

from contextlib import suppress
from dataclasses import replace

from sion._native.state import KEY_BYTES, SLOT_RECORD_BYTES
from sion._native.tree import DamagedState
from sion.ledger.auditing import StateAudit
from sion.ledger.headers import BadProof
from sion.ledger.proofs import ObjectProof
from sion.ledger.storage import page_key
from targets import number, tight
from targets._moments import Saved


def prepare(random):
    objects = {
        bytes([random.choice([1, 2, 65])]) + random.randbytes(32): random.randbytes(size)
        for size in random.choices([1, 8, 8, 8, 8, 120, 300], k=68)
    }
    saved = Saved().holding(objects)
    contents = [*(page for _, page in saved.pages), saved.slots]
    seeds = [bytes([at, mend]) + page for at, page in enumerate(contents) for mend in (0, 1)]
    return (saved, dict(sorted(objects.items())[::-6])), seeds


def with_last_page(saved, page):
    """As a snapshot's import would store it."""
    pages = {page_key(0, 0): saved.pages[0][1], page_key(0, 1): page}
    uppers = {}
    audit = StateAudit(lambda tier, index, upper: uppers.update({page_key(tier, index): upper}))
    leaves = [leaf for each in pages.values() for leaf in audit.add(each)]
    slots = [leaf[:KEY_BYTES] + slot.to_bytes(7) for slot, leaf in enumerate(leaves) if slot]
    root = audit.finish()
    return Saved(audit.size, root, b"".join(slots), tuple((pages | uppers).items())), leaves[64:]


def check(fixture, data):
    saved, objects = fixture
    at, content = number(data[:1]) % (len(saved.pages) + 1), tight(data[2:])
    if at == 1 and number(data[1:2]) % 2:
        with suppress(BadProof):
            saved, leaves = with_last_page(saved, content)
            keys = [leaf[:KEY_BYTES] for leaf in leaves if 0 < leaf[0] < 255]
            assert all(leaf in leaves or slot < 64 for leaf, slot in use(saved, keys))
    elif at == len(saved.pages):
        whole = len(content) - len(content) % SLOT_RECORD_BYTES
        with suppress(DamagedState):
            state = replace(saved, slots=content[:whole]).open()
            assert all(state.get(key) in (value, b"") for key, value in objects.items())
            use(replace(saved, slots=content[:whole]), objects)
    else:
        pages = dict(saved.pages) | {saved.pages[at][0]: content}
        with suppress(DamagedState):
            state = replace(saved, pages=tuple(pages.items())).open()
            assert all(state.get(key) == value for key, value in objects.items())


def use(saved, keys):
    """Proves, evicts and writes. Returns each key's leaf and slot."""
    state, found = saved.open(), []
    for key in keys:
        leaf, slot, path = state.prove(key)
        ObjectProof(leaf, slot, path).value(leaf[:KEY_BYTES], saved.root)
        found.append((leaf, slot))
    state.evict()
    for key in keys:
        state.put(key, bytes(key[1]))
        state.put(key[:-1] + b"?", b"new")
    state.seal()
    state.take_unsaved_pages()
    state.evict()
    return found
