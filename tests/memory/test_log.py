import shutil
import subprocess
import sys

import pytest

from sion.client import LogHead, SionError
from sion.memory import notes, proofs, words
from sion.memory.atoms import CORE, Origin
from sion.memory.contents import FACTS, packed
from sion.memory.damage import LogDamaged
from sion.memory.log import MemoryLog, log_folder, restore_scratch
from sion.memory.texts import Texts
from sion.store.files import StoreError
from sion.store.records import Records
from tests.memory.rigs import ANN, bytes_under, fact, remember

LOG = bytes(range(32))
EMPTY = LogHead(LOG, None, LOG, 0)


async def test_an_erased_text_is_gone_from_the_disk_and_the_log_verifies(memory, helper):
    await remember(memory, fact("zebra", "quokka", "narwhal"), "kept")
    await memory.commit(helper.wallet)
    assert await memory.search("zebra")
    assert bytes_under(memory.log.folder).count(b"zebra") == 2
    await memory.change(lambda contents: notes.erase(contents, [0], "asked to", ANN))
    for is_committed in (False, True):
        assert [hit.number for hit in await memory.search("zebra kept")] == [1]
        (found,) = (await memory.recall("quokka", "narwhal")).committed
        assert (found.atom, found.revisions) == (None, [2])
        assert not any(w in bytes_under(memory.log.folder) for w in (b"zebra", b"quokka", b"narw"))
        assert (await memory.commit(helper.wallet) is None) == is_committed
    head = await memory.head()
    await memory.keep(lambda contents: proofs.audit(contents, head))


def test_an_erasure_that_was_cut_short_is_finished_at_the_next_opening(monkeypatch):
    with MemoryLog(LOG) as log, monkeypatch.context() as patch:
        log.write(lambda contents: notes.remember(contents, fact("zebra")))
        patch.setattr(Texts, "destroy", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            log.write(lambda contents: notes.erase(contents, [0], "asked to", ANN))
    assert b"zebra" in bytes_under(log.folder)
    shutil.copytree(log.folder, restore_scratch(log.folder) / "copy")
    MemoryLog(LOG).close()
    assert b"zebra" not in bytes_under(log.folder.parent)


def test_a_failed_write_keeps_nothing():
    with MemoryLog(LOG) as log:
        with pytest.raises(SionError):
            log.write(lambda c: [notes.remember(c, fact(value)) for value in ("zebra", " ")])
        assert log.read(lambda contents: contents.size) == 0
    assert b"zebra" not in bytes_under(log_folder(LOG))


@pytest.mark.parametrize("count", [b"size", b"texts end"])
@pytest.mark.parametrize("value", [0, 1, 2**63])
def test_a_damaged_count_lets_no_write_destroy_other_atoms(count, value):
    with MemoryLog(LOG) as log:
        log.write(lambda c: [notes.remember(c, fact(each)) for each in ("zebra", "okapi")])
        log.write(lambda contents: contents.tables.put(FACTS, count, packed(value)))
        before = bytes_under(log.folder)
        with pytest.raises(LogDamaged):
            log.write(lambda contents: notes.remember(contents, fact("third")))
        assert bytes_under(log.folder) == before


def test_the_core_is_what_is_in_force_and_from_nobody_outside():
    def fill(contents):
        for kind in ("fact", "goal", "procedure", "preference", "plan"):
            notes.remember(contents, fact(kind, kind=kind))
        for mark in ("outside", "confidential"):
            origin = Origin("agent", 0, **{mark: "a page"})
            notes.remember(contents, fact(mark, kind="goal", origin=origin))
        notes.forget(contents, 2, "outdated", ANN)
        return [each.atom.value for each in contents.kept(contents.labelled(CORE))]

    with MemoryLog(LOG) as log:
        assert log.write(fill) == ["preference", "goal"]


@pytest.mark.parametrize(
    ("lost", "content"), [("manifest", "?"), ("through", "?"), ("through", "9"), ("*.segment", "?")]
)
def test_a_damaged_search_index_is_made_again(lost, content):
    with MemoryLog(LOG) as log:
        log.write(lambda contents: notes.remember(contents, fact("zebra")))
        assert words.search(log, "zebras")
        next(log.words_folder.rglob(lost)).write_text(content)
        log.write(lambda contents: notes.remember(contents, fact("zebra")))
        assert {hit.number for hit in words.search(log, "zebras")} == {0, 1}


def test_two_processes_lose_no_atom():
    program = """if True:
        import sys
        from sion.memory import notes, words
        from sion.memory.atoms import Atom, Origin
        from sion.memory.log import MemoryLog
        with MemoryLog(bytes(range(32))) as log:
            for number in range(50):
                atom = Atom("fact", sys.argv[1], "counts", f"{number}", Origin("test", 0))
                log.write(lambda contents: notes.remember(contents, atom))
                assert words.search(log, f"{sys.argv[1]} {number}")[0].atom == atom
    """
    writers = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    with MemoryLog(LOG) as log:
        log.write(lambda contents: proofs.audit(contents, EMPTY))
        assert log.read(lambda c: [len(c.about(name, "counts")) for name in "ab"]) == [50, 50]


def test_a_newer_format_is_left_alone():
    Records(log_folder(LOG), 2, ()).close()
    with pytest.raises(StoreError, match="version 2"):
        MemoryLog(LOG)


@pytest.mark.parametrize(
    "fields", [("v", " "), ("",), ("v", "s" * 257), ("\udcff",), (*"vsr", "reverie")]
)
def test_a_bad_atom_is_refused(fields):
    with MemoryLog(LOG) as log, pytest.raises(SionError):
        log.write(lambda contents: notes.remember(contents, fact(*fields)))
