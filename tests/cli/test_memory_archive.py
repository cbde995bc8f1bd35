import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from sion.agent import Settings
from sion.client import USD
from sion.memory import proofs, swapping
from sion.memory.access import open_memory
from sion.memory.contents import STUBS, packed
from sion.memory.log import MemoryLog, log_folder
from sion.memory.owners import open_log, own_log
from sion.memory.tree import HASHES, place
from sion.profiles.store import Profile, Profiles
from sion.storage.content import describe
from tests.cli.test_storage import serving
from tests.memory.rigs import bytes_under, fact
from tests.storage.rigs import reaches

TERMS = "--price 0.5 --rounds 6 --provider bob"


class Archived:
    """The helper's log. Its first three atoms are in `file`."""

    def __init__(self, sion, helper, log, file):
        self.sion, self.helper, self.id, self.file = sion, helper, log, file
        self.folder = log_folder(log)

    async def __call__(self, command, rest="", code=0):
        return await self.sion(f"memory {command} helper {self.id.hex()} {rest}", code=code)

    async def remember(self, *values):
        for value in values:
            await self("remember", f"shop sold {value}")

    async def restore(self, flags="", code=0):
        return await self("restore", f"--from {self.file} {flags}", code)

    async def values(self, log=None):
        """`show` also holds every atom to the head."""
        shown = json.loads((await self.sion(f"memory show {log or self.id.hex()} --json")).out)
        return [atom.get("value") for atom in shown["atoms"]]

    def edit(self, old, new):
        texts = self.folder / "texts"
        texts.write_bytes(texts.read_bytes().replace(old, new))

    def drop(self, table, key):
        with MemoryLog(self.id) as log:
            log.write(lambda contents: contents.tables.delete(table, key))

    def on_disk(self):
        return {path: bytes_under(path) for path in self.folder.parent.glob(f"{self.id.hex()}*")}


@pytest.fixture
async def log(sion, helper, tmp_path):
    opened = await open_log(helper.client, helper.wallet, helper.agent.hex())
    made = Archived(sion, helper, opened, tmp_path / "archive")
    await made.remember("apples", "bread", "cheese")
    made.deal = (await made("archive", f"{TERMS} -o {made.file}")).id_of("deal")
    return made


def wipe(home, *kept):
    saved = {path: path.read_bytes() for path in (home / "wallets" / name for name in kept)}
    shutil.rmtree(home)
    (home / "wallets").mkdir(parents=True)
    for path, content in saved.items():
        path.write_bytes(content)


async def test_a_wiped_home_comes_back_from_a_provider_and_the_seed(
    sion, helper, sion_home, tmp_path, monkeypatch
):
    client = helper.client
    log = (await sion("memory open helper --agent")).id_of("log")
    for value in ("a-secret", "apples", "b" * 60_000, "c" * 60_000):
        await sion(f"memory remember helper {log} shop sold {value}")
        await sion("advance 1")
        await sion(f"memory commit helper {log}")
    await sion(f"memory erase helper {log} 0 private")
    monkeypatch.setenv("SION_HOME", str(tmp_path / "bob"))
    async with serving(tmp_path / "provider.log") as (_, url):
        monkeypatch.setenv("SION_HOME", str(sion_home))
        deal = (await sion(f"memory archive helper {log} {TERMS}")).id_of("deal")
        await reaches(client, deal, status="Active", agent=helper.agent)
        assert (await client.deal(deal)).value.terms.root == (await client.log(log)).value.manifest
        assert b"apples" not in bytes_under(tmp_path / "bob")
        before = (await sion(f"memory recall {log} shop sold")).out
        assert "recorded by Pulse 2" in before

        wipe(sion_home, "helper.seed")
        restored = await sion(f"memory restore helper {log[:8]} --from {url}")
    assert restored.out.startswith("restored 5 atoms from the archive; root and index checked")
    assert (await sion(f"memory recall {log} shop sold")).out == before
    assert own_log(helper.agent.hex()).hex() == log
    assert b"a-secret" not in bytes_under(sion_home)
    await sion(f"memory remember helper {log} shop sold dates")
    assert "committed at 6 atoms" in (await sion(f"memory commit helper {log}")).out


async def test_from_a_deal_or_a_provider_on_this_machine(log, sion):
    await sion(f"storage accept bob {log.deal}")
    for source in (log.deal[:8], "bob"):
        shutil.rmtree(log.folder)
        await log("restore", f"--from {source}")
        assert await log.values() == ["apples", "bread", "cheese"]
        log.file.unlink(missing_ok=True)
    shutil.rmtree(log.folder.parents[1] / "storage")
    for source, why in (("bob", "URL"), ("carol", "no deal with that"), ("x.bin", "no file")):
        assert why in (await log("restore", f"--from {source}", code=1)).err
    assert "only helper" in (await sion(f"memory restore bob {log.id.hex()} --from x", code=1)).err


async def test_a_refused_deal_or_a_damaged_log_leaves_the_last_manifest(log, client, sion_home):
    await log("archive", "--price 5 --rounds 6 --provider bob", code=1)
    await log("archive", "--price 1 --rounds 0", code=1)
    assert "a new file" in (await log("archive", f"{TERMS} -o {log.file}", code=1)).err
    log.edit(b"bread", b"broad")
    assert "atom 1 was edited" in (await log("archive", TERMS, code=1)).err
    assert (await client.log(log.id)).value.manifest == describe(log.file).root
    assert (await client.agent(log.helper.agent)).agent.allotment.remaining == 17 * USD
    assert not list(sion_home.glob("storage/copies/*"))


async def test_after_a_new_seed_the_old_one_opens_only_old_archives(log, sion, sion_home):
    await sion("keys rotate helper --new-seed")
    await log("archive", f"{TERMS} -o {log.file}2")
    shutil.rmtree(log.folder)
    assert "manifest" in (await log.restore(code=1)).err
    await log.restore("--any-archive")
    assert "nothing to restore" in (await log("restore", f"--from {log.file}2")).out
    wipe(sion_home, "helper.seed")
    assert ".seed.*" in (await log("restore", f"--from {log.file}2", code=1)).err


async def test_a_failure_leaves_what_was_there(log, client, monkeypatch):
    log.edit(b"bread", b"broad")
    before, sound = log.on_disk(), log.file.read_bytes()
    for content, named in ((sound[:-9], "chunk 0"), (b"", "not a memory archive")):
        log.file.write_bytes(content)
        assert named in (await log.restore(code=1)).err
    log.file.write_bytes(sound)

    def move(source, target, real=swapping._move):
        if source.name == "new":
            raise OSError(28, "full")
        real(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(swapping, "_move", move)
        assert "No space" in (await log.restore(code=1)).err
    assert log.on_disk() == before
    async with open_memory(client, log.id):
        assert "in use" in (await log.restore(code=1)).err


async def test_an_index_that_is_not_the_heads_is_refused(log, client):
    head = (await client.log(log.id)).value
    with MemoryLog(log.id) as kept:
        commit = kept.write(lambda contents: proofs.commit_operation(contents, log.id, head))
    assert (await client.send(log.helper.wallet, replace(commit, index=b"i" * 32))).ok
    shutil.rmtree(log.folder)
    assert "index is not the one" in (await log.restore(code=1)).err
    assert log.on_disk() == {}


async def test_a_sound_log_stays_even_after_a_crash_between_the_renames(log):
    await log.remember("dates")
    log.folder.rename(log.folder.with_suffix(".replaced"))
    assert (await log.restore()).out.startswith("nothing to restore")
    assert await log.values() == ["apples", "bread", "cheese", "dates"]


async def test_later_atoms_and_erasures_outlive_damage_to_earlier_ones(log, sion_home):
    await log.remember("dates")
    await log("commit")
    await log("erase", "2 private")
    await log.remember("eggs")
    log.edit(b"bread", b"broad")
    log.drop(STUBS, packed(0))
    log.drop(HASHES, place(2, 0))
    assert "and 3 more from the log here" in (await log.restore()).out
    assert await log.values() == ["apples", "bread", None, "dates", "private", "eggs"]
    assert b"cheese" not in bytes_under(sion_home)
    assert list(log.on_disk()) == [log.folder]
    await log("commit")


async def test_a_later_text_that_is_damaged_costs_only_itself(log):
    await log.remember("dates", "eggs")
    await log("commit")
    log.edit(b"dates", b"gates")
    restored = await log.restore()
    assert "lost, and now marked erased: the text of atom 3" in restored.lines
    assert b"gates" in bytes_under(Path(restored.err.split("folder is ")[1].split(";")[0]))
    assert (await log.values())[:5] == ["apples", "bread", "cheese", None, "eggs"]
    assert "committed at 6 atoms" in (await log("commit")).out


@pytest.mark.parametrize("kept_bytes", [0, 8192, 20_000])
async def test_a_database_that_was_cut_short_is_replaced_and_kept(log, kept_bytes):
    database = log.folder / "data.mdb"
    database.write_bytes(database.read_bytes()[:kept_bytes])
    assert "was damaged" in (await log.restore()).out
    assert await log.values() == ["apples", "bread", "cheese"]
    assert len(log.on_disk()) == 2


async def test_when_the_head_has_moved_on_a_new_log_goes_on_from_the_archive(log, sion, client):
    agent = log.helper.agent.hex()
    settings = Settings(memory=log.id.hex())
    Profiles().save(
        Profile(name="p", wallet="helper", agent=agent, chain="", node="", settings=settings)
    )
    await log.remember("dates", "eggs")
    await log("commit")
    shutil.rmtree(log.folder)
    refused = (await log.restore(code=1)).err
    assert "atoms 3 to 4" in refused
    assert "--new-log" in refused
    assert log.on_disk() == {}

    restored = await log.restore("--new-log")
    new = restored.id_of("log")
    assert "lost: atoms 3 to 4" in restored.lines
    assert "erased may be in force" in restored.err
    assert await log.values(new) == ["apples", "bread", "cheese", "atoms 3 to 4"]
    assert own_log(agent).hex() == Profiles().load("p").settings.memory == new
    assert (await client.log(new)).value.agent == log.helper.agent
    await sion(f"memory remember helper {new} shop sold figs")
    assert "committed at 5 atoms" in (await sion(f"memory commit helper {new}")).out


async def test_atoms_after_a_lost_one_keep_their_numbers_and_its_erasure_holds(log):
    await log("erase", "1 private")
    await log.remember("dates")
    await log("forget", "4 wrong")
    await log("commit")
    log.drop(STUBS, packed(3))
    new = (await log.restore("--new-log")).id_of("log")
    assert (await log.values(new))[:6] == [
        *("apples", None, "cheese", "before a restore", "dates", "wrong")
    ]
    assert b"bread" not in bytes_under(log.folder.parent)
    assert (await log.sion(f"memory search {new} dates")).out == "nothing fits\n"


async def test_an_offboarded_agents_new_log_is_sealed(log, sion, client):
    await log.remember("dates")
    await log("commit")
    await sion("agent revoke alice helper")
    shutil.rmtree(log.folder)
    new = (await log.restore("--new-log")).id_of("log")
    assert (await client.log(new)).value.sealed
    assert "cheese" in await log.values(new)


async def test_a_log_opened_since_gives_way_if_it_is_empty_or_when_told(log, sion, sion_home):
    wipe(sion_home, "helper.seed")
    await sion("memory open helper --agent")
    await log.restore()
    assert own_log(log.helper.agent.hex()) == log.id
    wipe(sion_home, "helper.seed")
    other = (await sion("memory open helper --agent")).id_of("log")
    await sion(f"memory remember helper {other} shop sold figs")
    assert "--adopt" in (await log.restore()).err
    assert own_log(log.helper.agent.hex()).hex() == other
    await log.restore("--adopt")
    assert own_log(log.helper.agent.hex()) == log.id


async def test_a_sealed_log_is_archived_without_a_manifest(sion, sion_home):
    log = (await sion("memory open alice")).id_of("log")
    assert "is empty" in (await sion(f"memory archive alice {log} {TERMS}", code=1)).err
    await sion(f"memory remember alice {log} a b c")
    await sion(f"memory commit alice {log} --seal")
    deal = (await sion(f"memory archive alice {log} {TERMS}")).id_of("deal")
    shutil.rmtree(sion_home / "memory")
    restoring = f"memory restore alice {log} --from {deal}"
    assert "names no archive" in (await sion(restoring, code=1)).err
    assert "restored 1 atom" in (await sion(f"{restoring} --any-archive")).out


async def test_an_older_copy_gives_its_later_atoms_and_a_forged_one_does_not(log, tmp_path):
    await log.remember("dates")
    shutil.copytree(log.folder, tmp_path / "backup")
    await log.remember("eggs")
    await log("commit")
    for forged in ([], ["figs", "grapes"]):
        shutil.rmtree(log.folder)
        shutil.copytree(tmp_path / "backup", log.folder)
        with MemoryLog(log.id) as kept:
            for value in forged:
                kept.write(lambda contents, value=value: contents.append(fact(value)))
        values = await log.values((await log.restore("--new-log")).id_of("log"))
        assert values[3:] == (["atoms 3 to 5"] if forged else ["dates", "atom 4"])
