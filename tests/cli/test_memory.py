import json
import shutil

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
    assert r"0 preference: bob | likes | tea\u001b[2J\nno sugar" in lines

    assert "only alice" in (await sion(f"memory remember bob {log} a b c", code=1)).err
    assert "sealed at 3 atoms" in (await sion(f"memory commit alice {log} --seal")).out
    assert "is sealed" in (await sion(f"memory remember alice {log} a b c", code=1)).err


async def test_an_atom_edited_on_disk_is_named_and_costs_no_fee(sion, client, sion_home):
    log = (await sion("memory open alice")).id_of("log")
    for value in ("first", "owes 100", "third"):
        await sion(f"memory remember alice {log} bob note", value)
    await sion(f"memory commit alice {log}")
    await sion(f"memory remember alice {log} bob note fourth")
    file = sion_home / "memory" / log / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"owes 100", b"owes 900"))

    balance = (await client.account(ALICE.account)).balance
    for command in (f"memory commit alice {log}", f"memory show {log}"):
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
