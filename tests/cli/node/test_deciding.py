import asyncio
import io
import json
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from sion.ledger.evidence import Evidence
from sion.ledger.governance import Decision, SignedDecision
from sion.ledger.headers import Certificate
from sion.ledger.transactions import ChainDomains
from sion.node.cluster.evidence import keep_evidence
from sion.node.cluster.guard import Guard
from sion.node.cluster.seals import Seal, Seals
from sion.ops.operators import files
from sion.ops.operators.records import Proposal
from sion.ops.operators.starting import read_restart
from tests.cli.node.operators import edited, refusal
from tests.commands import invoke
from tests.node.cluster.rig import MemoryLog, running_cluster


@pytest.fixture
async def cluster(operators, monkeypatch):
    """Four validators, whose folders are node-0 to node-3."""
    async with running_cluster(Path()) as running:
        monkeypatch.setenv("SION_NODE", running.urls[0])
        running.ids = [member.validator.id.hex() for member in running.members]
        yield running


async def sion(*arguments, code=0):
    return await asyncio.to_thread(invoke, *arguments, code=code)


async def refused(*arguments):
    return await asyncio.to_thread(refusal, *arguments)


async def test_copies_signed_apart_are_merged_and_put_in_force(cluster, operators, monkeypatch):
    ids = cluster.ids
    operators.init("new", "--stake", "5")
    changes = f"--add new.json --remove {ids[3][:6].upper()} --stake {ids[1]}=90000"
    proposed = await sion(f"node propose --out d.json {changes}")
    meaning = proposed.lines[:-1]
    assert [line.split()[:2] for line in meaning[3:8]] == [
        ["goes", f"{ids[3]}:"],
        ["stays", f"{ids[0]}:"],
        ["changes", f"{ids[1]}:"],
        ["stays", f"{ids[2]}:"],
        ["comes", f"{operators.ids['new']}:"],
    ]
    assert meaning[5].endswith("(had stake 100000)")
    assert meaning[8:] == ["quorum: a stake of 193337 out of 290005"]

    unsigned = Path("d.json").read_bytes()  # noqa: ASYNC240
    for answer in ("n\n", ""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        assert "nothing is signed" in await refused("node sign d.json --data-dir node-0")
    assert Path("d.json").read_bytes() == unsigned  # noqa: ASYNC240
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    signed = await sion("node sign d.json --data-dir node-0 --out 0.json")
    assert signed.lines[: len(meaning)] == meaning
    assert signed.lines[-1] == "a stake of 100000 has signed, and 266667 is needed"
    await sion("node sign 0.json --data-dir node-1 --yes")
    await sion("node sign d.json --data-dir node-3 --yes --out 3.json")

    assert f"some of {ids[2][:8]}, {ids[3][:8]}" in await refused("node decide 0.json")
    assert "would be lost" in await refused(f"node propose --out 0.json {changes}")
    moved = edited("3.json", lambda d: d.update(signatures={"2": d["signatures"]["3"]}))
    assert "signature 2 in edited.json is not" in await refused("node decide 0.json", moved)
    assert "signature 2 in" in await refused("node sign -y --data-dir node-0", moved)
    greedy = edited("d.json", lambda d: d["validators"][3].update(stake=10**9))
    assert "its digest is not" in await refused("node sign -y --data-dir node-0", greedy)
    await sion(f"node propose --out other.json --remove {ids[0]}")
    assert "different decisions" in await refused("node decide 0.json other.json")

    assert (await sion("node decide 0.json 3.json")).lines[1] == "epoch 1 has begun; validators: 4"
    await cluster.level()
    assert [member.stake for member in cluster.validators.members] == [100_000, 90_000, 100_000, 5]
    assert "in force already" in (await sion("node decide 0.json 3.json")).out
    assert "propose it again" in await refused("node sign other.json -y --data-dir node-0")

    # The next epoch's deciders come from the folder's own handover.
    await sion("node init --rotate --data-dir new --stake 9 --out new.json")
    swap = f"--replace {operators.ids['new']}=new.json"
    assert "stake 5," in (await sion(f"node propose --out next.json {swap}")).lines[-3]
    assert "193337 is needed" in (await sion("node sign next.json -y --data-dir node-1")).out
    assert "no validator of epoch 1" in await refused("node sign next.json -y --data-dir node-3")
    assert "begins epoch 2" in (await sion("node propose --restart --out r.json")).lines
    await sion("node sign r.json -y --data-dir node-1")


async def test_what_makes_no_sense_is_not_proposed(cluster, operators, node):
    ids = cluster.ids
    files.replace(Path("stranger.json"), stranger(cluster))
    assert "is about chain" in await refused("node sign stranger.json -y --data-dir node-0")
    assert "is about chain" in await refused("node decide stranger.json")
    operators.init("new")
    for changes, words in (
        (f"--stake {ids[0]}=100000", "would change nothing"),
        (f"--stake {ids[0]}=1 --stake {ids[0][:8]}=2", "given a stake twice"),
        (f"--remove {ids[0]} --replace {ids[0]}=new.json", "removed or replaced twice"),
        (" ".join(f"--remove {each}" for each in ids), "1 to 100 validators, not 0"),
        ("--add new.json --add new.json", "the same keys"),
        (f"--remove {operators.ids['new']}", f"they are {ids[0][:8]}, "),
        ("--remove bob", "is no validator's id"),
        (f"--add new.json --node {node.url}", "one process holds all their keys"),
    ):
        assert words in await refused(f"node propose --out d.json {changes}")
    takeover = await sion(f"node propose --out d.json --add new.json --remove {ids[0]}")
    assert "no quorum" not in takeover.err
    new = operators.ids["new"]
    takeover = await sion(f"node propose --out d.json --add new.json --stake {new}=900000")
    assert "those who stay are no quorum" in takeover.err


def stranger(cluster):
    successors = cluster.validators.followed_by(cluster.validators.members)
    return Proposal(SignedDecision(Decision(bytes(32), successors), {}))


async def test_a_restart_starts_from_the_highest_certified_header(cluster):
    await cluster.stop(3)
    await sion("send alice bob 1")
    newest = await cluster.level()
    surveyed = await sion("node propose --restart --out surveyed.json")
    assert f"{cluster.urls[2]} has block {newest.height} certified" in surveyed.err
    assert f"cannot reach {cluster.urls[3]}" in surveyed.err
    await cluster.stop(0, 1, 2)

    await sion("node propose --restart --out low.json --data-dir node-3")
    assert "would undo" in await refused("node sign low.json -y --data-dir node-0")
    stored = await sion("node propose --restart --out r.json --data-dir node-3 --data-dir node-0")
    assert stored.lines[:-1] == surveyed.lines[:-1]
    assert stored.lines[2].endswith(f"header {newest.digest.hex()}")
    thin = edited("r.json", lambda fields: fields["restart"]["certificate"].popitem())
    thin = edited(thin, lambda fields: fields["restart"]["certificate"].popitem())
    assert "header is not proven" in await refused("node sign -y --data-dir node-3", thin)

    seals = Seals(cluster[2].folder.chain)
    kept = seals.latest()
    seals.save(Seal(Certificate(replace(newest, state_root=bytes(32)), {})))
    assert "another certified block" in await refused("node sign r.json -y --data-dir node-2")
    assert "was catching up" in await refused("node propose --restart --out x --data-dir node-2")
    seals.save(kept)
    guard = Guard(cluster[1].folder, ChainDomains(newest.chain_id))
    guard.remember(replace(newest, height=newest.height + 3))
    assert "with --skip 3" in await refused("node sign r.json -y --data-dir node-1")

    await sion("node propose --restart --skip 3 --out r.json --data-dir node-0")
    for index in (0, 1, 3):
        await sion(f"node sign r.json -y --data-dir node-{index} --out {index}.json")
    run = f"node run --data-dir node-0 --etcd {cluster.urls[3]} --api 127.0.0.1:0"
    assert "266667 is needed" in await refused(run, "--restart", "0.json")
    decided = await sion("node decide 0.json 1.json 3.json --data-dir node-0")
    assert "`sion node run --restart 0.json`" in decided.out
    restart = read_restart(Path("0.json"), cluster[0].folder, cluster.genesis)
    await cluster.start(0, 1, 2, 3, log=MemoryLog(), restart=restart)
    await cluster.level()
    await sion("send alice bob 1")
    assert cluster.validators.epoch == 1
    assert (await sion("balance bob")).out == "100002 USD\n"


async def test_evidence_is_listed_saved_and_checked_without_a_node(cluster):
    assert "holds no evidence" in (await sion("node evidence")).err
    keys, header = cluster[1].identity.keys, cluster[0].final
    headers = header, replace(header, state_root=bytes(32))
    context = ChainDomains(header.chain_id).header
    signatures = tuple(keys.sign(each.digest, context) for each in headers)
    keep_evidence(cluster[0].folder.evidence, Evidence(keys.public, headers, signatures))

    listed = await sion("node evidence --out saved")
    await cluster.stop(0, 1, 2, 3)
    assert listed.lines[:2] == [
        f"validator {cluster.ids[1]} signed two headers at height {header.height}",
        f"chain {header.chain_id.hex()}",
    ]
    saved = listed.lines[-1].removeprefix("wrote ")
    [kept] = cluster[0].folder.evidence.iterdir()
    for command, file in (("evidence", saved), ("evidence", kept), ("show", saved)):
        assert (await sion(f"node {command}", file)).lines == listed.lines[:-1]
    once = json.loads(kept.read_text())
    for change, words in (
        (lambda fields: fields["signatures"].reverse(), "proves nothing: a signature"),
        (lambda fields: fields.update(headers=once["headers"][:1] * 2), "headers are the same"),
        (lambda fields: fields.update(validator=cluster.ids[0]), "not about the validator"),
    ):
        assert words in await refused("node evidence", edited(saved, change))
