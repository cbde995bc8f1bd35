import subprocess
import sys

import pytest
from msgspec.structs import replace

from sion.client import LogHead, OpenLog, SionError, log_id
from sion.crypto import merkle
from sion.memory import log as module
from sion.memory.atoms import MemoryAtom, leaf_of
from sion.memory.log import LogDamaged, MemoryLog, log_folder
from sion.store.files import StoreError
from sion.store.records import Records, Tables
from tests.actors import ALICE

LOG = bytes(range(32))
EMPTY = LogHead(LOG, None, LOG, 0)


def some_atoms(count):
    return [MemoryAtom.new("shop", "sold", f"item {number}") for number in range(count)]


def filled(log, committed, uncommitted):
    log.append(some_atoms(committed), EMPTY)
    operation = log.commit_operation(EMPTY)
    head = replace(EMPTY, size=operation.size, root=operation.root)
    log.append(some_atoms(uncommitted), head)
    return head


def change(writer):
    with Records(log_folder(LOG), 1, ("atoms", "hashes", "counts")) as records:
        records.write(writer)


async def test_the_ledger_takes_each_commit_and_keeps_index_and_manifest(client):
    identifier = log_id((await client.send(ALICE, OpenLog())).outcome.digest)
    everything = []
    with MemoryLog(identifier) as log:
        for count in (0, 1, 2, 1, 0, 13, 2000, 3):
            head, atoms = (await client.log(identifier)).value, some_atoms(count)
            assert log.append(atoms, head) == len(everything)
            everything += atoms
            operation = log.commit_operation(head)
            if head.commits == 0:
                operation = replace(operation, index=LOG, manifest=LOG[::-1])
            assert (await client.send(ALICE, operation)).ok
        assert log.atoms(0, 10**6) == everything
    head = (await client.log(identifier)).value
    assert head.root == merkle.root([leaf_of(atom.encode()) for atom in everything])
    assert (head.index, head.manifest) == (LOG, LOG[::-1])


@pytest.mark.parametrize("number", [0, 2, 4])
@pytest.mark.parametrize("fault", ["edited", "dropped"])
def test_a_changed_atom_is_named_before_a_commit(number, fault):
    with MemoryLog(LOG) as log:
        head = filled(log, 3, 2)
    key = number.to_bytes(8, "big")
    if fault == "edited":
        change(lambda tables: tables.put("atoms", key, some_atoms(1)[0].encode()))
    else:
        change(lambda tables: tables.delete("atoms", key))
    with MemoryLog(LOG) as log:
        for check in (log.audit, log.commit_operation, lambda _: log.atoms(0, 5)):
            with pytest.raises(LogDamaged, match=f": atom {number} was {fault};"):
                check(head)


def test_an_edit_that_also_mends_its_own_hash_is_found():
    with MemoryLog(LOG) as log:
        head = filled(log, 8, 0)
    forged = some_atoms(1)[0].encode()

    def edit(tables):
        tables.put("atoms", (5).to_bytes(8, "big"), forged)
        tables.put("hashes", module._place(0, 5), merkle.leaf_hash(leaf_of(forged)))

    change(edit)
    with MemoryLog(LOG) as log, pytest.raises(LogDamaged, match="one of atoms 4 to 5 was edited"):
        log.audit(head)


def test_a_log_that_is_behind_or_beside_its_head_takes_no_atom():
    with MemoryLog(bytes(32)) as other:
        head = filled(other, 5, 0)
    with MemoryLog(LOG) as log:
        log.append(some_atoms(3), EMPTY)
        with pytest.raises(LogDamaged, match="lacks atoms 3 to 4"):
            log.append(some_atoms(1), head)
        log.append(some_atoms(2), EMPTY)
        with pytest.raises(LogDamaged, match="atoms 0 to 4 is not what was committed"):
            log.append(some_atoms(1), head)
        assert len(log) == 5


def test_work_follows_the_change_and_only_an_audit_reads_it_all(monkeypatch):
    reads, get = [], Tables.get
    monkeypatch.setattr(Tables, "get", lambda *asked: reads.append(1) or get(*asked))
    counts = []
    for identifier, size in ((bytes(32), 2000), (LOG, 20_000)):
        with MemoryLog(identifier) as log:
            head = filled(log, size, 0)
            reads.clear()
            log.append(some_atoms(3), head)
            log.commit_operation(head)
            counts.append(len(reads))
    assert counts[1] < 1.05 * counts[0]
    change(lambda tables: tables.delete("atoms", (7).to_bytes(8, "big")))
    with MemoryLog(LOG) as log, pytest.raises(LogDamaged, match="atom 7 was dropped"):
        log.audit(head)


def test_two_processes_lose_no_atom():
    program = """if True:
        import sys
        from sion.client import LogHead
        from sion.memory.atoms import MemoryAtom
        from sion.memory.log import MemoryLog
        name = bytes(range(32))
        with MemoryLog(name) as log:
            for number in range(100):
                atom = MemoryAtom.new(sys.argv[1], "counts", str(number))
                log.append([atom], LogHead(name, None, name, 0))
    """
    writers = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    with MemoryLog(LOG) as log:
        log.audit(EMPTY)
        for name in "ab":
            values = [int(atom.value) for atom in log.atoms(0, 999) if atom.subject == name]
            assert values == list(range(100))


def test_a_newer_format_is_left_alone():
    Records(log_folder(LOG), 2, ()).close()
    with pytest.raises(StoreError, match="version 2"):
        MemoryLog(LOG)


@pytest.mark.parametrize(
    "fields",
    [
        (" ", "p", "v"),
        ("s", "p", ""),
        ("s" * 257, "p", "v"),
        ("s", "p", "\udcff"),
        (*"spv", "idea"),
    ],
)
def test_a_bad_atom_is_refused(fields):
    with pytest.raises(SionError):
        MemoryAtom.new(*fields)
