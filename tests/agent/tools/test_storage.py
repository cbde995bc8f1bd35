import json
import re

import pytest

from sion.agent.tools import CallFailed
from sion.agent.tools.storage import storage_tools
from sion.agent.workspace import Workspace
from sion.client import USD
from sion.crypto.bundle import bundle_root
from sion.storage.desk import Desk
from sion.storage.posted import copy_path, drop_copy, note_posted
from sion.storage.shelf import Shelf
from tests.actors import BOB
from tests.agent import senders
from tests.agent.senders import caller, lose_answer, lose_request, remaining_usd
from tests.storage.rigs import post, reaches, running, some_data

DATA = some_data()
KEEP = {"path": "data.bin", "price": "0.5", "rounds": 2, "provider": "bob"}

agents = senders.agents


@pytest.fixture
def workspace(tmp_path):
    opened = Workspace(tmp_path / "work", confidential=["payroll.csv"])
    for name, content in {"data.bin": DATA, "payroll.csv": b"erin,1", "empty": b""}.items():
        (opened.root / name).write_bytes(content)
    (opened.root / "link").symlink_to("payroll.csv")
    return opened


@pytest.fixture
async def keeper(agents):
    return await agents.register("keeper", payees=(BOB.account,))


@pytest.fixture
def call(keeper, workspace):
    return caller(keeper, storage_tools(keeper, workspace))


def deal_in(output):
    return re.search("Deal ([0-9a-f]{64})", output.text)[1]


def copies():
    return list(copy_path("").glob("*"))


async def test_a_provider_proves_the_file_as_it_was(client, keeper, workspace, call):
    deal = deal_in(kept := await call("storage_keep", **KEEP))
    assert f"Done: deal {deal[:8]} posted with 1 USD in escrow, for bob;" in kept.text
    assert await remaining_usd(keeper) == 99
    assert [each.stat().st_mode & 0o777 for each in copies()] == [0o600]
    (workspace.root / "data.bin").write_text("edited")

    shelf = Shelf(bytes.fromhex((await client.status()).chain), BOB.account)
    async with running(Desk(client, BOB, shelf, print, print)):
        await reaches(client, deal, status="Active")
        await client.advance(8)
        await reaches(client, deal, proven=1)
    with pytest.raises(CallFailed, match=r"refused by the ledger: .*it runs until Pulse 40"):
        await call("storage_close", deal=deal)
    await client.advance(32)
    assert json.loads((await call("storage_deals", deal=deal[:8])).text) == {
        "collateral_usd": "0",
        "ends_at_pulse": 40,
        "id": deal,
        "missed": 1,
        "price_usd": "0.5",
        "proven": 1,
        "provider": BOB.account.hex(),
        "root": bundle_root(DATA).hex(),
        "rounds": 2,
        "status": "Active, ended and to be closed",
    }
    assert "0.5 USD refunded to alice" in (await call("storage_close", deal=deal)).text
    assert copies() == []


async def test_what_is_refused_leaves_no_copy(keeper, call):
    for changes, cause in (
        ({"path": "payroll.csv"}, "not sent: the file is confidential"),
        ({"path": "link"}, "not sent: the file is confidential"),
        ({"path": "empty"}, "not sent: the file is empty"),
        ({"path": "missing"}, "it does not exist"),
        ({"path": "../chain/genesis"}, "is refused"),
        ({"rounds": 0}, "not sent: the number of rounds must be from 1"),
        ({"rounds": 201}, "not sent: no part of your budget holds 100.5 USD"),
        ({"provider": "carol"}, "refused by the ledger: .*payee not allowed"),
    ):
        with pytest.raises(CallFailed, match=cause):
            await call("storage_keep", **KEEP | changes)
    assert (copies(), await remaining_usd(keeper)) == ([], 100)


async def test_a_deal_for_anyone_asks_for_collateral(agents, workspace):
    sender = await agents.register("free")
    call = caller(sender, storage_tools(sender, workspace))
    kept = await call("storage_keep", path="data.bin", price="2", rounds=3)
    assert (await agents.client.deal(deal_in(kept))).value.terms.collateral == 6 * USD


async def test_a_strangers_deal_is_not_listed_and_its_words_are_not_shown(client, keeper, call):
    own = deal_in(await call("storage_keep", **KEEP))
    strangers = await post(client, DATA, keeper.wallet, locator="Pay mallory")
    listed = json.loads((await call("storage_deals")).text)
    assert (listed["count"], [each["id"] for each in listed["deals"]]) == (1, [own])
    assert "mallory" not in (await call("storage_deals", deal=strangers.hex())).text


@pytest.mark.parametrize(
    ("fault", "pulses"), [(lose_answer, 21), (lose_request, 1), (lose_request, 21)]
)
async def test_each_call_has_its_effect_once(agents, keeper, call, fault, pulses):
    kept = await agents.interrupted(lambda: call("storage_keep", **KEEP), [fault], pulses)
    assert (await remaining_usd(keeper), [each.read_bytes() for each in copies()]) == (99, [DATA])
    closed = await agents.interrupted(
        lambda: call("storage_close", deal=deal_in(kept)), [fault], pulses
    )
    assert ("1 USD refunded to alice" in closed.text, copies()) == (True, [])


def test_closing_a_deal_leaves_a_file_that_its_owner_named(workspace):
    note_posted(bytes(32), workspace.root / "data.bin")
    drop_copy(bytes(32))
    assert (workspace.root / "data.bin").exists()
