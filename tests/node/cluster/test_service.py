"""Nodes that join, follow, and change their duty with the epoch."""

import asyncio

import pytest

from sion.client import USD, NodeError, Transfer
from sion.ledger import chain
from sion.ledger.governance import Restart, SignedDecision
from sion.node.cluster import catching_up
from sion.node.cluster.rounds import position_in
from sion.store.files import InUse
from tests.node.cluster.etcd_rig import until
from tests.node.cluster.rig import ALICE, BOB, entry_of, paid, pay, running_cluster


@pytest.fixture
async def cluster(tmp_path):
    async with running_cluster(tmp_path, chain_limits=chain.Limits(tail_blocks=3)) as running:
        yield running


async def test_validators_are_added_removed_and_given_new_keys(cluster, sion_home):
    async with cluster.client(1, remember=True) as client:
        await client.light.header()
        newcomer = cluster.add()
        await cluster.start(4)
        await cluster.level()
        assert newcomer.replica.role == "follower"

        await cluster.stop(3)  # which misses both changes
        old_keys = cluster[2].identity
        cluster[2].make_keys()
        members = [each.validator for each in cluster.members[1:]]
        new_keys, cluster[2].identity = cluster[2].identity, old_keys
        first = cluster.decision(members)
        cluster[2].identity = new_keys
        assert (await client.enact(first)).epoch == 1
        await until(
            lambda: [x.replica.role for x in (cluster[0], newcomer)] == ["follower", "validator"]
        )
        await pay(cluster, 4)
        assert (await client.enact(first)).epoch == 1
        await client.enact(cluster.decision(members[::-1], signers=(1, 2, 4)))

        await cluster.start(3)
        await cluster.level()
        await cluster.stop(4)
        await pay(cluster, 3)
        proven = await client.light.validators()
        assert (proven.value.epoch, list(proven.value.members)) == (2, members[::-1])
        assert await paid(cluster, 0) == 2
        with pytest.raises(NodeError, match="ends epoch 0, and the chain is in epoch 2"):
            await client.enact(first)


async def test_only_a_quorums_decision_changes_anything(cluster):
    usurped = [cluster[3].validator]
    few, signed = cluster.decision(usurped, signers=(2, 3)), cluster.decision()
    borrowed = SignedDecision(few.decision, signed.signatures)
    restart = cluster.decision(usurped, restart=Restart(await cluster.level()))
    async with cluster.client() as client:
        for decision, reason in (
            (few, "a stake of 200000, and needs 266667"),
            (borrowed, "does not verify"),
            (restart, "a restart goes to each validator"),
        ):
            with pytest.raises(NodeError, match=reason):
                await client.enact(decision)
            cluster.log.put(cluster.log_name, entry_of(cluster, 3, decision=decision))
    await pay(cluster)
    await cluster.level()
    assert cluster.validators.epoch == 0


async def test_one_that_the_log_has_left_behind_takes_blocks_and_keeps_its_history(cluster):
    await cluster.stop(3)
    first = await pay(cluster)
    for _ in range(4):
        await pay(cluster)
    await cluster.log.compact(position_in(cluster[0].replica.copy.cursor))
    await cluster.start(3)
    await cluster.stop(0)
    await pay(cluster, 3)
    async with cluster.client(3) as client:
        assert (await client.light.receipt(first.digest)).value.result.outcome == first


async def test_a_new_validator_and_a_follower_join_from_a_snapshot(cluster, monkeypatch, caplog):
    monkeypatch.setattr(catching_up, "NEW_NODE_BLOCKS", 2)
    caplog.set_level("INFO", "sion.node")
    newcomer, follower = cluster.add(), cluster.add()
    await pay(cluster)
    async with cluster.client() as client:
        members = [each.validator for each in cluster.members[1:5]]
        await client.enact(cluster.decision(members))
    await pay(cluster, 1)
    await cluster.stop(0)

    await cluster.start(4)
    await follower.start(None, follow=(cluster[2].url,))
    await cluster.level()
    assert [x.event for x in caplog.records].count("snapshot.joined") == 2
    await cluster.stop(1)
    await pay(cluster, 4)
    assert newcomer.replica.role == "validator"
    assert await paid(cluster, 5) == 3
    async with cluster.client(5, patience_seconds=0.1) as client:
        with pytest.raises(NodeError, match="only follows the chain"):
            await client.send(ALICE, Transfer(BOB.account, USD))


async def test_a_folder_serves_one_node(cluster):
    running = cluster[0].task, cluster[0]._stop, cluster[0].service
    with pytest.raises(InUse, match="stop that node"):
        await cluster.start(0)
    cluster[0].task, cluster[0]._stop, cluster[0].service = running


async def test_one_that_may_be_behind_does_not_refuse_a_later_epochs_decision(cluster):
    later = cluster.decision(deciders=cluster.decision().decision.validators)
    async with cluster.client(patience_seconds=0) as client:
        with pytest.raises(NodeError, match="propose it again"):
            await client.enact(later)
        await cluster.stop(2, 3)
        await until(lambda: not cluster[0].is_ready)
        with pytest.raises(NodeError, match=r"no quorum.*safe to try again"):
            await client.enact(later)


async def test_a_reset_that_nobody_waited_for_is_not_logged_as_an_error(cluster, caplog):
    for error in (ConnectionResetError(), KeyError()):
        asyncio.get_running_loop().create_future().set_exception(error)
    logged = [each.exc_info[0] for each in caplog.records if each.name == "asyncio"]
    assert logged == [KeyError]
