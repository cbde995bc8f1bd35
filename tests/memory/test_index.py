import random
from functools import partial

import pytest

from sion.memory.damage import Damage
from sion.memory.index import EMPTY, NODES, Index
from sion.store.records import Records


@pytest.fixture
def records(tmp_path):
    with Records(tmp_path, 1, [NODES]) as opened:
        yield opened


def updated(tables, root, changes):
    return Index(tables).update(root, changes, lambda key, _: changes[key])


def test_the_root_and_the_nodes_follow_from_the_entries_alone(records, tmp_path):
    chance = random.Random(6)
    keys = [chance.randbytes(32) for _ in range(40)]
    keys += [keys[0][:length] + chance.randbytes(32 - length) for length in (1, 3, 4, 5, 31)]

    def walk(tables):
        root, entries = EMPTY, {}
        for step in range(60):
            some = chance.sample(keys, chance.choice((1, 2, 9, 45)))
            changes = {key: chance.choice((None, chance.randbytes(32))) for key in some}
            root, entries = updated(tables, root, changes), entries | changes
            assert [Index(tables).get(root, key) for key in keys] == list(map(entries.get, keys))
            with Records(tmp_path / str(step), 1, [NODES]) as fresh:
                assert fresh.write(partial(updated, root=EMPTY, changes=entries)) == root
                assert fresh.read(lambda own: list(own.scan(NODES))) == list(tables.scan(NODES))
        assert updated(tables, root, dict.fromkeys(keys)) == EMPTY
        assert list(tables.scan(NODES)) == []

    records.write(walk)


def test_every_changed_or_dropped_node_is_caught(records):
    entries = {bytes([number * 37 % 256]) * 32: bytes(32) for number in range(12)}

    def tamper(tables):
        root = updated(tables, EMPTY, entries)
        for place, node in list(tables.scan(NODES)):
            for forged in (node[:-1] + bytes([node[-1] ^ 1]), b""):
                tables.put(NODES, place, forged)
                with pytest.raises(Damage):
                    [Index(tables).get(root, key) for key in entries]
                with pytest.raises(Damage):
                    Index(tables).check(root)
            tables.put(NODES, place, node)

    records.write(tamper)
