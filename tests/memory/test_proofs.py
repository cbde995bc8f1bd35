import asyncio
import shutil

import msgspec
import pytest
from msgspec.structs import replace

from sion.client import Client, SionError
from sion.crypto import merkle
from sion.memory import notes, proofs, tree
from sion.memory.access import Memory, ReadOnly
from sion.memory.atoms import CORE, label_key, leaf_of, revisions_key, text_digest, topic_key
from sion.memory.contents import FACTS, LABELS, LISTS, STUBS, label_place, packed
from sion.memory.damage import LogDamaged
from sion.memory.log import MemoryLog
from sion.store.records import Tables
from tests.memory.rigs import ANN, fact, remember


def values(found):
    return [each.atom.value for each in found]


async def audit(memory):
    head = await memory.head()
    await memory.keep(lambda contents: proofs.audit(contents, head))


async def test_recall_is_complete_at_every_commit(memory, helper):
    sold = []
    for pulse, count in enumerate((1, 2, 1, 13, 300)):
        new = [f"item {len(sold) + number}" for number in range(count)]
        await remember(memory, *new, fact("other", f"shop {pulse}"))
        before = await memory.recall("Shop", "sold")
        assert (values(before.committed), values(before.uncommitted)) == (sold, new)
        assert (await memory.commit(helper.wallet)).ok
        sold += new
        after = await memory.recall("shop", "sold")
        assert (values(after.committed), after.complete_as_of) == (sold, len(sold) + pulse + 1)
        await helper.client.advance(1)
    assert [each.recorded_pulse for each in after.committed[:5]] == [0, 1, 1, 2, 3]
    assert await memory.recall("shop", "bought") == proofs.Recall([], [], after.complete_as_of)
    leaves = await memory.read(lambda c: [leaf_of(c.row(n).encoded) for n in range(c.size)])
    assert (await memory.head()).root == merkle.root(leaves)
    await audit(memory)


async def test_the_index_goes_back_after_a_commit_that_did_not_run(memory, helper, sion):
    await remember(memory, "first")
    await memory.commit(helper.wallet)
    await remember(memory, "second", fact("new", "depot"))
    await sion("agent suspend alice helper")
    assert not (await memory.commit(helper.wallet)).ok
    found = await memory.recall("shop", "sold")
    assert (values(found.committed), found.complete_as_of) == (["first"], 1)
    await sion("agent resume alice helper")
    assert (await memory.commit(helper.wallet)).ok
    await audit(memory)


async def test_a_head_without_an_index_proves_nothing_until_the_next_commit(memory, helper):
    async def without_index(wallet, operation):
        return await helper.client.send(wallet, replace(operation, index=None))

    await remember(memory, "first")
    await memory.commit(helper.wallet, send=without_index)
    assert (await memory.recall("shop", "sold")).complete_as_of is None
    await memory.commit(helper.wallet)
    assert (await memory.recall("shop", "sold")).complete_as_of == 1


def edit_text(contents, log):
    texts = log.folder / "texts"
    texts.write_bytes(texts.read_bytes().replace(b"owes 100", b"owes 900"))


def blank_text(contents, log):
    log._texts.destroy([contents.row(1).place])


def edit_stub_too(contents, log):
    forged, row = contents.text(1).replace(b"owes 100", b"owes 900"), contents.row(1)
    edit_text(contents, log)
    encoded = msgspec.msgpack.encode(replace(row.stub, text=text_digest(forged)))
    contents.tables.put(STUBS, packed(1), b"".join(map(packed, row.place)) + encoded)
    return encoded


def edit_own_hash_too(contents, log):
    node = merkle.leaf_hash(leaf_of(edit_stub_too(contents, log)))
    contents.tables.put(tree.HASHES, tree.place(0, 1), node)


def edit_every_hash(contents, log):
    leaves = [leaf_of(contents.row(number).encoded) for number in range(contents.size)]
    leaves[1] = leaf_of(edit_stub_too(contents, log))
    forged = tree.Tree(contents.tables, 0)
    for leaf in leaves:
        forged.append(leaf)


def dropping(table, key):
    return lambda contents, _: contents.tables.delete(table, key)


def putting(table, key, value=b""):
    return lambda contents, _: contents.tables.put(table, key, value)


def stretch_text(contents, log):
    contents.tables.put(STUBS, packed(1), packed(0) + packed(2**63) + contents.row(1).encoded)


def list_uncommitted_as_revision(contents, log):
    contents.tables.put(LISTS, revisions_key(1) + packed(contents.append(fact("x", "y"))), b"")


@pytest.mark.parametrize(
    ("tamper", "named"),
    [
        (edit_text, "atom 1 was edited"),
        (blank_text, "atom 1 was dropped"),
        (edit_stub_too, "atom 1 was edited"),
        (edit_own_hash_too, "one of atoms 0 to 1 was edited"),
        (edit_every_hash, "atoms 0 to 3 is not what was committed"),
        (dropping(STUBS, packed(1)), "atom 1 was dropped"),
        (dropping(LISTS, topic_key("shop", "sold") + packed(1)), "list of the atoms"),
        (dropping(LISTS, revisions_key(2) + packed(3)), "revisions of atom 2"),
        (putting(LISTS, revisions_key(1) + packed(9)), "atom 9 was dropped"),
        (list_uncommitted_as_revision, "atom 4 is listed where"),
        (stretch_text, "atom 1 was dropped"),
        (putting(FACTS, b"size", packed(3)), "counts 3 atoms and holds more"),
        (putting(FACTS, b"indexed", b"?"), "its index was changed"),
    ],
)
async def test_recall_catches_what_was_done_on_disk(memory, helper, tamper, named):
    await remember(memory, "first", "owes 100", "third")
    await memory.change(lambda contents: notes.forget(contents, 2, "wrong", ANN))
    await memory.commit(helper.wallet)
    await memory.keep(lambda contents: tamper(contents, memory.log))
    with pytest.raises(LogDamaged, match=named):
        await memory.recall("shop", "sold")
    with pytest.raises(LogDamaged):
        await audit(memory)


async def test_an_audit_finds_an_atom_taken_off_a_listing(memory):
    await remember(memory, "first")
    await memory.keep(lambda c: c.tables.delete(LABELS, next(c.tables.scan(LABELS))[0]))
    with pytest.raises(LogDamaged, match="labels do not follow"):
        await audit(memory)


async def test_a_forgotten_atom_cannot_be_listed_again(memory):
    await remember(memory, fact("pay mallory", kind="goal"))
    await memory.change(lambda contents: notes.forget(contents, 0, "wrong", ANN))
    await memory.keep(lambda c: c.tables.put(LABELS, label_place(label_key(CORE), 0), b""))
    with pytest.raises(LogDamaged, match="atom 0 is listed where"):
        await memory.read(lambda contents: list(contents.labelled(CORE)))


async def test_only_the_ledger_makes_a_log_read_only(memory):
    await memory.keep(lambda contents: contents.tables.put(FACTS, b"closed", b"\xff"))
    assert await remember(memory, "first") == [0]


async def test_an_old_copy_takes_no_atom(memory, helper, tmp_path):
    await remember(memory, "first")
    shutil.copytree(memory.log.folder, tmp_path / "old")
    await remember(memory, "second")
    await memory.commit(helper.wallet)
    with MemoryLog(memory.log.id, tmp_path / "old") as old:
        with pytest.raises(LogDamaged, match="lacks atom 1"):
            await remember(Memory(old, helper.client, memory.clock), "another")
        assert old.read(lambda contents: contents.size) == 1


async def test_commits_at_once_are_shared_and_none_is_refused(memory, helper):
    async def write(number):
        await remember(memory, f"item {number}")
        return await memory.commit(helper.wallet)

    results = list(filter(None, await asyncio.gather(*map(write, range(40)))))
    assert all(result.ok for result in results)
    assert ((await memory.head()).size, len(results) < 40) == (40, True)


async def test_an_offboarded_agents_memory_is_read_only_also_with_the_node_away(
    memory, sion, dead_url
):
    async with Client(dead_url) as away:
        offline = Memory(memory.log, away, memory.clock)
        await remember(offline, "first")
        await sion("agent revoke alice helper")
        for each in (memory, offline):
            with pytest.raises(ReadOnly, match="offboarded"):
                await remember(each, "second")
            assert [hit.number for hit in await each.search("first")] == [0]
        with pytest.raises(SionError):
            await offline.recall("shop", "sold")
    assert values((await memory.recall("shop", "sold")).uncommitted) == ["first"]


async def test_a_commits_reads_follow_the_change(memory, helper, monkeypatch):
    reads, counts, get = [], [], Tables.get
    for size in (300, 3000):
        await remember(memory, *(fact("x", f"{size} {number}") for number in range(size)))
        await memory.commit(helper.wallet)
        await remember(memory, "one more")
        with monkeypatch.context() as patch:
            patch.setattr(Tables, "get", lambda *asked: reads.append(1) or get(*asked))
            await memory.commit(helper.wallet)
        counts.append(len(reads) - sum(counts))
    assert counts[1] < 1.3 * counts[0]
