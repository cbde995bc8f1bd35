import json

import pytest

from sion.agent.vault import Vault
from sion.memory.owners import own_log
from sion.profiles import history
from sion.profiles.history import History
from sion.profiles.store import Profiles


@pytest.fixture
def add(sion, helper, scripted):
    model = scripted({"say": "Hello."})
    return lambda flags, code=0: sion(f"agent profile add {flags} --model {model}", code=code)


async def test_adding_listing_showing_replacing_and_removing(sion, add, helper, tmp_path):
    flags = f"--instructions 'Be brief.' --autonomy L2 --workspace {tmp_path / 'work'} --no-ask"
    await add(f"Clerk helper helper {flags} --model-budget 3/day --model-budget 0.5/run")
    await sion("agent model-budget helper 4/day")
    assert (await sion("agent profile list")).out.startswith(
        "clerk  helper  L2  0.5 USD a run, 4 USD a day  script:"
    )
    (listed,) = json.loads((await sion("agent profile list --json")).out)
    assert (listed["agent"], listed["model_budgets"]) == (helper.agent.hex(), {"day": 4_000_000})
    assert listed == json.loads((await sion("agent profile show clerk --json")).out)
    shown = [line.split() for line in (await sion("agent profile show clerk")).lines]
    assert ["--instructions", "Be", "brief."] in shown
    assert ["--no-ask"] in shown
    assert ["memory", "log", own_log(helper.agent.hex()).hex()] in shown
    assert (await sion("agent sessions")).out == ""

    assert "--replace" in (await add("clerk helper helper --model-budget 9/day", code=1)).err
    await add("clerk helper helper --replace")
    assert "L5  4 USD a day" in (await sion("agent profile list")).out
    await sion("agent profile remove clerk")
    assert "there is no profile clerk" in (await sion("agent profile remove clerk", code=1)).err
    assert (await sion("agent profile list --json")).out == "[]\n"


async def test_the_bill_knows_a_budget_by_the_agents_own_wallet(sion, add):
    await add("clerk alice helper --model-budget 2/day", code=1)
    assert "alice" not in (await sion("agent usage")).out
    await add("clerk helper helper --model-budget 3/day")
    assert (await sion("agent usage")).lines[-1].startswith("helper (")


async def test_an_unusable_profile_is_not_kept(add, sion_home):
    for flags, cause in {
        "../up helper helper": "cannot name a profile",
        "clerk alice helper": "is not agent",
        "clerk helper helper --model script:missing.json": "missing.json",
        f"clerk helper helper --workspace {sion_home}": "overlaps",
        "clerk helper helper --instructions ' '": "is empty",
    }.items():
        assert cause in (await add(flags, code=1)).err
    assert Profiles().names() == []


async def test_a_newer_or_damaged_profile_is_refused_untouched(sion, add):
    await add("clerk helper helper")
    path = Profiles().folder_of("clerk") / "profile.json"
    assert path.stat().st_mode & 0o777 == 0o600
    saved = path.read_text()
    path.write_bytes(saved.replace("\n", "\r\n").encode("utf-8-sig"))
    await sion("agent profile show clerk")
    for content, cause in {
        '{"version": 2}': "upgrade sion",
        saved[:50]: "is damaged",
        saved.replace("always_ask", "always-ask"): "'always-ask'",
        saved.replace('"agent": "', '"agent": "z'): "$.agent",
    }.items():
        path.write_text(content)
        assert cause in (await sion("agent profile list", code=1)).err
        assert cause in (await add("clerk helper helper --replace", code=1)).err
        assert path.read_text() == content
    await sion("agent profile remove clerk")


def test_history_is_bounded_and_holds_no_stored_secret(monkeypatch):
    monkeypatch.setattr(history, "ENTRIES_MAX", 3)
    kept = History("clerk")
    Vault("secret").put("PIN", "hunter2-hunter2")
    for text in ("first", "a\nb", "a\nb", " ", "x" * 20_000, "use hunter2-hunter2", "last"):
        kept.add(text)
    assert History("clerk").entries() == ["a\nb", "use [secret PIN]", "last"]
