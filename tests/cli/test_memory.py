import json
import shutil
import subprocess
import sys

from tests.actors import ALICE


async def test_a_log_from_opening_to_sealing(sion):
    log = (await sion("memory open alice")).id_of("log")
    values = ["tea\x1b[2J\nno sugar", "-5", "日本語"]
    for value in values[:2]:
        await sion(f"memory remember alice {log[:8]} bob likes", value, "--kind", "Preference")
    assert "committed at 2 atoms" in (await sion(f"memory commit alice {log}")).out
    assert (await sion(f"memory commit alice {log}")).out.startswith("nothing to commit")
    await sion(f"memory remember alice {log} bob speaks", values[2])

    shown = json.loads((await sion(f"memory show {log} --json")).out)
    assert (shown["size"], shown["local_size"], shown["commits"]) == (2, 3, 1)
    assert [(atom["value"], atom["kind"], atom["committed"]) for atom in shown["atoms"]] == [
        (values[0], "preference", True),
        (values[1], "preference", True),
        (values[2], "fact", False),
    ]
    lines = (await sion(f"memory show {log}")).lines
    assert r"0 preference: bob | likes | tea\u001b[2J no sugar" in lines

    assert "only alice" in (await sion(f"memory remember bob {log} a b c", code=1)).err
    assert "sealed at 3 atoms" in (await sion(f"memory commit alice {log} --seal")).out
    assert "is sealed" in (await sion(f"memory remember alice {log} a b c", code=1)).err


async def test_an_atom_edited_on_disk_is_named_and_costs_no_fee(sion, client, sion_home):
    log = (await sion("memory open alice")).id_of("log")
    for value in ("first", "owes 100", "third"):
        await sion(f"memory remember alice {log} bob note", value)
    await sion(f"memory commit alice {log}")
    await sion(f"memory remember alice {log} bob note fourth")
    file = sion_home / "memory" / log / "texts"
    file.write_bytes(file.read_bytes().replace(b"owes 100", b"owes 900"))

    balance = (await client.account(ALICE.account)).balance
    for command in (
        f"memory commit alice {log}",
        f"memory show {log}",
        f"memory recall {log} bob note",
    ):
        assert "atom 1 was edited" in (await sion(command, code=1)).err
    shutil.rmtree(file.parent)
    assert "none is here" in (await sion(f"memory commit alice {log}", code=1)).err
    assert "no atoms" in (await sion(f"memory show {log}")).out
    assert (await client.account(ALICE.account)).balance == balance


async def test_an_agents_log_needs_its_standing(sion):
    await sion("agent register alice scribe --lattice-only")
    await sion("faucet scribe 1")
    await sion("memory open scribe --agent scribe")
    log = (await sion("memory open scribe --agent")).id_of("log")
    await sion(f"memory remember scribe {log} a b c")
    await sion("agent suspend alice scribe")
    assert "suspended" in (await sion(f"memory commit scribe {log}", code=1)).out


async def test_recalling_searching_forgetting_and_erasing(sion):
    log = (await sion("memory open alice")).id_of("log")
    remember = f"memory remember alice {log}"
    await sion(f"{remember} Bob 'lives in' Oslo --confidence 800")
    await sion(f"{remember} bob 'lives in' Bergen --replaces 0")
    await sion(f"{remember} depot backup 仓库的备份周五完成")
    await sion(f"memory commit alice {log}")
    await sion(f"{remember} bob 'Lives  in' Tromsø")
    assert (await sion(f"memory recall {log} bob 'lives in'")).lines == [
        "2 committed atoms, proved complete as of 3 atoms",
        "0 fact (recorded by Pulse 0; no longer in force, since atom 1; 800‰ sure): "
        "Bob | lives in | Oslo",
        "1 fact (recorded by Pulse 0): bob | lives in | Bergen",
        "and 1 atom not yet committed:",
        "3 fact (uncommitted): bob | Lives in | Tromsø",
    ]
    for words in ("备份", "周五完成"):
        assert (await sion(f"memory search {log} {words}")).out.startswith("2 fact")
    await sion(f"memory forget alice {log} 1 moved")
    await sion(f"memory erase alice {log} 2 private")
    assert (await sion(f"memory search {log} Oslo Bergen 备份")).out == "nothing fits\n"
    assert "no atom 99" in (await sion(f"memory forget alice {log} 99 why", code=1)).err
    recalled = json.loads((await sion(f"memory recall {log} bob --json")).out)
    assert [each["atom"]["value"] for each in recalled["uncommitted"]] == ["Tromsø"]
    assert "2 (erased)" in (await sion(f"memory show {log}")).lines


def test_the_commands_do_not_load_the_agent_runtime():
    program = "import sys, sion.cli.memory; sys.exit('sion.agent.sessions' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
