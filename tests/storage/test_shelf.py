import os
import tracemalloc

import pytest

from sion.client import Deal, SionError
from sion.crypto.bundle import bundle_root
from sion.crypto.merkle import Tree
from sion.storage.content import WrongData, describe
from sion.storage.shelf import DataLost, Shelf, space_for
from tests.storage.rigs import pieces_of, some_data, terms_for

DEAL = bytes(range(32))


@pytest.fixture
def shelf():
    return Shelf(bytes(32), bytes(32))


def in_a_round(data):
    return Deal(DEAL, None, DEAL, DEAL, terms_for(data, challenges=16), round=3, seed=DEAL)


@pytest.mark.parametrize("size", [1, 4095, 4096, 4097, 7 * 4096, 1 << 20, (3 << 20) + 5])
async def test_streamed_roots_and_stored_paths_are_those_of_the_whole_tree(shelf, size, tmp_path):
    data = some_data(size)
    deal, tree = in_a_round(data), Tree.packed(data, 4096)
    await shelf.keep(DEAL, deal.terms, pieces_of(data))
    content = describe(shelf.data_path(DEAL))
    assert (content.root, content.leaves, content.size) == (bundle_root(data), tree.size, size)
    assert size < shelf.used_bytes() <= space_for(deal.terms)
    proof = shelf.prove(DEAL, deal)
    assert [(each.leaf, list(each.path)) for each in proof.leaves] == [
        (data[index * 4096 : (index + 1) * 4096], tree.inclusion_proof(index))
        for index in deal.challenged_leaves()
    ]


async def test_memory_does_not_grow_with_the_data(shelf):
    data = bytes(48 << 20)
    deal = in_a_round(data)
    tracemalloc.start()
    try:
        await shelf.keep(DEAL, deal.terms, pieces_of(data, 1 << 20))
        keeping = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        shelf.prove(DEAL, deal)
        proving = tracemalloc.get_traced_memory()[1] - before
    finally:
        tracemalloc.stop()
    assert keeping < 6 << 20
    assert proving < 256 << 10


@pytest.mark.parametrize(
    "wrong", [b"", some_data(seed=1), some_data()[:-1], some_data() * 2], ids=len
)
async def test_wrong_data_leaves_what_was_there(shelf, wrong):
    data = some_data()
    with pytest.raises(WrongData):
        await shelf.keep(DEAL, terms_for(data), pieces_of(wrong))
    assert shelf.deals() == []
    await shelf.keep(DEAL, terms_for(data), pieces_of(data))
    with pytest.raises(WrongData):
        await shelf.keep(DEAL, terms_for(data), pieces_of(wrong))
    assert shelf.data_path(DEAL).read_bytes() == data
    assert shelf.prove(DEAL, in_a_round(data)).round == 3


async def test_the_right_root_with_another_leaf_count_is_wrong(shelf):
    with pytest.raises(WrongData, match="leaf count of 5"):
        await shelf.keep(DEAL, terms_for(some_data(), leaves=6), pieces_of(some_data()))


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("data", None, "its data cannot be read"),
        ("tree", None, "its tree cannot be read"),
        ("data", lambda old: bytes(len(old)), "its data is damaged at leaf"),
        ("data", lambda old: old[:100], "its data is damaged at leaf"),
        ("tree", lambda old: old[:-32] + bytes(32), "its tree is damaged at leaf"),
        ("tree", lambda old: b"", "its tree is damaged at its start"),
        ("tree", lambda old: old[:18] + b"\x09" + old[19:], "format version 9"),
    ],
)
async def test_damage_is_named_and_gives_no_proof(shelf, name, change, cause):
    data = some_data()
    await shelf.keep(DEAL, terms_for(data), pieces_of(data))
    path = shelf.data_path(DEAL).with_name(name)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(DataLost, match=cause):
        shelf.prove(DEAL, in_a_round(data))


def test_only_a_regular_file_with_content_is_described(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    for name, cause in (("pipe", "not a regular"), (".", "not a regular"), ("empty", "is empty")):
        with pytest.raises(SionError, match=cause):
            describe(tmp_path / name)
