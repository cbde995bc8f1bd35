"""Validators that crash, lose their disks, or are lied to by their log."""

import asyncio
import shutil

import aiohttp
import pytest
from msgspec.structs import replace

from sion.client import USD, NodeError, Transfer
from sion.crypto import BatchVerifier
from sion.ledger.governance import Restart
from sion.node.cluster import replica
from sion.node.cluster.copy import Diverged
from sion.node.cluster.guard import last_signed
from sion.node.cluster.votes import Vote
from tests.node.cluster.etcd_rig import until
from tests.node.cluster.rig import (
    ALICE,
    BOB,
    MemoryLog,
    entry_of,
    paid,
    pay,
    running_cluster,
    signed_transfer,
)


@pytest.fixture
async def cluster(tmp_path):
    async with running_cluster(tmp_path) as running:
        yield running


async def test_payments_go_on_with_one_down_and_wait_with_two(cluster, monkeypatch):
    await cluster.stop(3)
    await pay(cluster, 1)
    await cluster.stop(2)
    monkeypatch.setattr(replica, "PATIENCE_SECONDS", 0.1)
    await until(lambda: not cluster[0].is_ready)
    before = cluster[0].final
    async with cluster.client(0, patience_seconds=0.1) as client, aiohttp.ClientSession() as http:
        with pytest.raises(NodeError, match="no quorum: only 2 of 4 validators"):
            await client.send(ALICE, Transfer(BOB.account, USD))
        statuses = [
            (await http.get(f"{cluster[0].url}/v1/{x}")).status for x in ("health", "ready")
        ]
        assert statuses == [200, 503]
        listed = (await client.status()).validators
        assert [each.reachable for each in listed] == [True, True, False, False]
    assert cluster[0].final == before

    monkeypatch.undo()
    await cluster.start(3)
    await cluster.level()
    await pay(cluster, 3)
    assert await paid(cluster, 0) == 2


async def split(cluster, seen_by_others):
    """Shows some validators a block with a payment, and the others one without, for one height.

    The readings in both are the same, as a faulty etcd can arrange. Returns the two logs.
    """
    head = await cluster.level()
    envelope = await signed_transfer(cluster)
    name, ordered = cluster.log_name, cluster.log.entries
    readings = [(name, entry_of(cluster, at, after=head.digest)) for at in range(3)]
    work = name, entry_of(cluster, 0, requests=[[envelope]])
    await cluster.stop(*range(4))
    first, second = MemoryLog([*ordered, work, *readings]), MemoryLog([*ordered, *readings])
    await cluster.start(*set(range(4)) - set(seen_by_others), log=first)
    await cluster.start(*seen_by_others, log=second)
    return head, first, second


def signed_height(member):
    header = last_signed(member.folder)
    return header.height if header else 0


async def test_a_split_certifies_nothing_until_a_quorum_restarts_the_chain(cluster):
    base, _, _ = await split(cluster, (2, 3))
    await until(lambda: all(signed_height(each) == base.height + 1 for each in cluster.members))
    assert len({last_signed(each.folder) for each in cluster.members}) == 2
    assert {each.final for each in cluster.members} == {base}

    decision = cluster.decision(signers=(0, 1, 3), restart=Restart(base))
    await cluster.stop(*range(4))
    cluster.log = MemoryLog()
    await cluster.start(0, 1, 3, restart=decision)
    await until(lambda: cluster.validators.epoch == 1)
    await cluster.start(2)  # which was not told, and learns from the others
    assert (await cluster.level()).height == base.height + 3
    await cluster.stop(0)
    await pay(cluster, 2)
    assert await paid(cluster, 3) == 1
    assert [each.replica.evidence() for each in cluster.members] == [[]] * 4


async def test_a_restart_never_drops_a_block_that_the_node_has_a_certificate_for(cluster):
    decision = cluster.decision(restart=Restart(await cluster.level()))
    await pay(cluster)
    await cluster.stop(0)
    await cluster.start(0, restart=decision)
    assert "would drop this node's certified block 2" in str(await cluster[0].failure())


async def test_one_whose_block_differs_from_the_certified_one_stops_and_says_so(cluster):
    base, cluster.log, _ = await split(cluster, ())
    assert (await cluster.level()).height >= base.height
    await until(lambda: all(each.final.height > base.height for each in cluster.members))
    head = await cluster.level()

    # Its own log runs ahead, so that it has its block before the others certify theirs.
    own = MemoryLog(cluster.log.entries)
    await cluster.stop(3)
    await cluster.start(3, log=own)
    await cluster.level()
    for at in range(3):
        own.put(cluster.log_name, entry_of(cluster, at, after=head.digest))
    await until(lambda: signed_height(cluster[3]) > head.height)
    await pay(cluster)
    failure = await cluster[3].failure()
    assert isinstance(failure, Diverged)
    assert f"block {head.height + 1} differs from the certified one" in str(failure)

    await cluster.start(3)
    await cluster.stop(0)
    await pay(cluster, 3)
    assert await paid(cluster, 3) == 3


@pytest.mark.parametrize("lost", ["nothing", "the whole disk"])
async def test_a_validator_that_is_shown_another_block_does_not_sign_it(cluster, tmp_path, lost):
    await cluster.level()
    await cluster.stop(0)
    shutil.copytree(cluster[0].folder.path, tmp_path / "image")
    await cluster.start(0)
    base, _, second = await split(cluster, (2, 3))
    await until(lambda: all(signed_height(each) == base.height + 1 for each in cluster.members))
    first_signed = last_signed(cluster[0].folder)
    tallies = [each.replica.duty._tally for each in cluster.members[1:]]
    await until(
        lambda: all(x.newest_of(0) and x.newest_of(0).header == first_signed for x in tallies)
    )

    await cluster.stop(0)
    if lost == "the whole disk":
        shutil.rmtree(cluster[0].folder.path)
        shutil.copytree(tmp_path / "image", cluster[0].folder.path)
    await cluster.start(0, log=second)
    await until(lambda: "another block" in str(cluster[0].replica.trouble()))
    await asyncio.sleep(0.2)  # in which its vote would complete the others' certificate
    assert last_signed(cluster[0].folder) == first_signed
    assert {each.final for each in cluster.members} == {base}


async def test_a_second_signature_that_one_validator_sees_becomes_evidence(cluster):
    await cluster.stop(2)  # so that the certificate needs the dishonest one
    await pay(cluster)
    other = replace(await cluster.level(), time_ms=1)
    domains = cluster[3].replica.chain.domains
    vote = Vote(3, other, cluster[3].identity.keys.sign(other.digest, domains.header))
    seeing = cluster[0].replica.duty
    assert seeing._tally.add(vote)
    seeing._on_vote(vote)

    await until(cluster[1].replica.evidence)
    async with cluster.client(1) as client:
        (view,) = await client.evidence()
    assert (view.validator, view.height) == (cluster[3].validator.id.hex(), other.height)
    view.read().check(BatchVerifier())
    await pay(cluster)


async def test_only_a_listed_validator_is_let_in_or_believed_at_the_peers_port(cluster):
    stranger, listed = cluster.add().identity, cluster[1].identity
    url = f"https://{cluster[0].validator.peer}/peer/report"
    async with aiohttp.ClientSession() as http:
        async with http.get(url, ssl=listed.tls([cluster[0].validator], server=False)) as response:
            assert response.status == 200
        for tls in (
            False,
            stranger.tls([cluster[0].validator], server=False),
            listed.tls([cluster[2].validator], server=False),
        ):
            with pytest.raises(aiohttp.ClientError):
                await http.get(url, ssl=tls)
