"""The folders of real validators, and of a follower that began from a snapshot."""

import asyncio
import shutil

import pytest

from sion.errors import SionError
from sion.ledger import chain, snapshot_import
from sion.node.cluster import catching_up
from sion.ops.upkeep.backups import back_up
from sion.ops.upkeep.checking import check
from sion.ops.upkeep.restoring import restore
from tests.node.cluster.rig import paid, pay, running_cluster


async def test_nodes_are_backed_up_as_they_run_and_go_on_from_that(tmp_path, monkeypatch):
    monkeypatch.setattr(catching_up, "NEW_NODE_BLOCKS", 1)
    # So that a snapshot leaves out the first payments, without a wait for them to expire.
    monkeypatch.setattr(snapshot_import, "VALIDITY_PULSES_MAX", -1)
    limits = chain.Limits(tail_blocks=2)
    async with running_cluster(tmp_path, 2, chain_limits=limits) as cluster:
        await pay(cluster)
        async with cluster.client() as client:
            await client.enact(cluster.decision(signers=(0, 1)))
        await cluster.level()
        await pay(cluster)
        follower = cluster.add()
        await follower.start(None, follow=(cluster[0].url,), chain_limits=limits)
        await cluster.level()
        answered = await pay(cluster)
        await cluster.level()

        nodes = {tmp_path / "validator": cluster[1], tmp_path / "follower": follower}
        for backup, node in nodes.items():
            manifest = await asyncio.to_thread(back_up, node.folder.path, backup)
            checked = await asyncio.to_thread(check, node.folder.path)
            assert checked.height >= manifest.height >= answered.height
            assert bool(checked.first_height) == (node is follower)
        await pay(cluster)
        with pytest.raises(SionError, match="is in use by process"):
            await asyncio.to_thread(restore, tmp_path / "validator", cluster[1].folder.path)

        await cluster.stop(1, 2)
        signed = cluster[1].folder.signed.read_bytes()
        shutil.rmtree(follower.folder.chain / "state")
        with pytest.raises(SionError, match="a log from a snapshot cannot rebuild it"):
            await asyncio.to_thread(check, follower.folder.path)
        for backup, node in nodes.items():
            await asyncio.to_thread(restore, backup, node.folder.path)
        assert cluster[1].folder.signed.read_bytes() == signed
        await cluster.start(1)
        await follower.start(None, follow=(cluster[0].url,), snapshot_after=None)
        await cluster.level()
        await pay(cluster, 1)
        await cluster.level()
        assert await paid(cluster, 2) == 5
    assert check(tmp_path / "validator", replay=True).certificates == 2
    with pytest.raises(SionError, match="leave out --replay"):
        check(tmp_path / "follower", replay=True)
