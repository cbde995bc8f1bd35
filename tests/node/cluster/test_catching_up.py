"""What one lying source can and cannot do to the nodes that ask it for blocks."""

import asyncio
import shutil

import msgspec
import pytest
from msgspec.structs import replace

from sion.node.cluster import catching_up, lag, service
from sion.node.cluster.copy import Diverged
from sion.node.cluster.peers import Peers
from sion.node.cluster.rounds import position_in
from sion.node.feed import Feed, FeedApi
from sion.node.queries import NotFound
from sion.node.sequencer import Unavailable
from tests.node.cluster.etcd_rig import until
from tests.node.cluster.rig import BOB, USD, MemoryLog, paid, pay, running_cluster, signed_transfer


@pytest.fixture
async def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(lag, "LAG_SECONDS", 0.05)
    async with running_cluster(tmp_path) as running:
        yield running


@pytest.fixture
def lying(cluster, monkeypatch):
    """`lying(report=…, feed=…)` passes what these validators answer through those functions."""
    honest_report, honest_page = Peers._report, FeedApi._page

    def lie(*indexes, report=lambda told: told, feed=lambda told: told):
        def tell(self, votes):
            told = honest_report(self, votes)
            return report(told) if self.position in indexes else told

        def page(self, after, epoch):
            told = honest_page(self, after, epoch)
            if self._node.folder not in [cluster[index].folder for index in indexes]:
                return told
            return msgspec.msgpack.encode(feed(msgspec.msgpack.decode(told, type=Feed)))

        monkeypatch.setattr(Peers, "_report", tell)
        monkeypatch.setattr(FeedApi, "_page", page)

    return lie


def far_ahead(report):
    return replace(report, height=report.height + 10**6)


def with_bob_paid_double(feed):
    amounts = [BOB.account + (x * USD).to_bytes(8, "little") for x in (1, 2)]
    return replace(
        feed, blocks=[replace(x, record=x.record.replace(*amounts)) for x in feed.blocks]
    )


@pytest.mark.parametrize("lie", ["no blocks", "a false certificate"])
async def test_one_that_claims_to_be_far_ahead_sends_nobody_for_a_snapshot(
    cluster, lying, monkeypatch, caplog, lie
):
    def feed(told):
        asked.append(told)
        if lie == "no blocks":
            raise NotFound("gone")
        header = replace(told.certificate.header, height=10**6)
        return replace(told, certificate=replace(told.certificate, header=header))

    monkeypatch.setattr(catching_up, "LACKING_SECONDS", 0)
    caplog.set_level("INFO", "sion.node")
    asked = []
    lying(3, report=far_ahead, feed=feed)
    await pay(cluster)
    await until(lambda: len(asked) >= 6)
    await pay(cluster)
    assert "snapshot" not in caplog.text


async def test_one_that_never_answers_holds_up_no_start(cluster, lying, monkeypatch):
    monkeypatch.setattr(catching_up, "PAGE_SECONDS", 600)
    await cluster.stop(2)
    await pay(cluster)
    await cluster.level()
    await cluster.stop(0, 1, 3)
    honest, ending = FeedApi.feed, asyncio.Event()

    async def hanging(self, request):
        if self._node.folder == cluster[3].folder:
            await ending.wait()
        return await honest(self, request)

    monkeypatch.setattr(FeedApi, "feed", hanging)
    lying(3, report=far_ahead)
    await cluster.start(*range(4))
    assert await paid(cluster, 2) == 1
    ending.set()


async def test_an_altered_block_stops_no_node_even_if_it_is_the_only_one(cluster, lying, caplog):
    await cluster.stop(2)
    await pay(cluster)
    await cluster.level()
    await cluster.log.compact(position_in(cluster[0].replica.copy.cursor))
    await cluster.stop(0, 1)
    lying(3, feed=with_bob_paid_double)
    await cluster.start(2)
    await until(lambda: "does not give its certified header" in caplog.text)
    await cluster.start(0, 1)
    assert await paid(cluster, 2) == 1


async def test_a_block_that_gives_another_root_from_every_source_stops_the_node(cluster, lying):
    await pay(cluster)
    await cluster.level()
    lying(0, 1, 2, 3, feed=with_bob_paid_double)
    follower = cluster.add()
    await follower.start(None)
    assert isinstance(await follower.failure(), Diverged)


async def test_a_certificate_that_came_without_its_block_still_reaches_those_who_have_that(
    cluster, lying
):
    """Only validator 3 has the certificates of two blocks. It gives one block to 2, and is gone."""
    start = (await cluster.level()).height
    await cluster.stop(2)
    pages = []

    def feed(told):
        if not pages:
            raise Unavailable("not now")
        return replace(told, blocks=told.blocks[: pages.pop()])

    lying(3, report=lambda told: replace(told, votes=[]), feed=feed)
    for height in (start + 1, start + 2):
        cluster[3].replica.duty._ordering.ask()
        await until(lambda height=height: cluster[3].final.height == height)
    await cluster.stop(0, 1)
    pages.append(1)
    await cluster.start(2, log=MemoryLog())
    await until(lambda: cluster[2].final.height == start + 1)
    await cluster.stop(2, 3)

    await cluster.start(0, 1, 2)
    assert (await cluster.level()).height == start + 2
    await pay(cluster, 2)


async def test_one_that_lost_its_record_signs_nothing_on_the_word_of_two(cluster, tmp_path):
    await cluster.level()
    await cluster.stop(0, 2, 3)
    fork = MemoryLog(cluster.log.entries)
    for index in (0, 3):
        shutil.copytree(cluster[index].folder.chain, tmp_path / f"backup-{index}")
    await cluster.start(0, 3)
    await pay(cluster)
    certified = await cluster.level()
    await cluster.stop(0, 1, 3)
    for index in (0, 3):
        shutil.rmtree(cluster[index].folder.chain)
        shutil.copytree(tmp_path / f"backup-{index}", cluster[index].folder.chain)
        cluster[index].folder.signed.unlink()

    await cluster.start(0, 2, 3, log=fork)
    await until(lambda: len(cluster[0].replica.duty.peers.present) == 2)
    await asyncio.sleep(0.2)
    assert "no record of what it signed" in cluster[0].replica.trouble()
    await cluster.start(1)
    assert await cluster.level() == certified


async def test_a_request_at_the_very_end_of_an_epoch_goes_into_the_next(cluster):
    replica, orders = cluster[0].replica, []
    duty, request = replica.duty, [replica.admit([await signed_transfer(cluster)])]

    async def order_at_each_step():
        await replica.copy.changes.until(lambda: replica.copy.validators.epoch == 1)
        while not duty._ended:
            orders.append(asyncio.create_task(replica._order(request)))
            await asyncio.sleep(0)

    await asyncio.gather(order_at_each_step(), cluster[1].replica.decide(cluster.decision()))
    answers = await asyncio.gather(*orders, return_exceptions=True)
    assert answers
    assert all(isinstance(answer, list | Unavailable) for answer in answers)


async def test_the_validator_that_a_quorum_lacks_takes_blocks_if_there_is_no_snapshot(
    cluster, lying, monkeypatch
):
    await cluster.stop(2)
    await pay(cluster)
    height = (await cluster.level()).height
    lying(3, report=lambda told: replace(told, votes=[], height=height))
    cluster[3].replica.duty._ordering.ask()
    await until(lambda: cluster[3].final.height > height)
    await cluster.stop(3)
    await until(lambda: not (cluster[0].is_ready or cluster[1].is_ready))
    assert cluster[0].replica.copy.head.height > cluster[0].final.height

    shutil.rmtree(cluster[2].folder.chain)
    await cluster.log.compact(1)
    monkeypatch.setattr(catching_up, "NEW_NODE_BLOCKS", 0)
    monkeypatch.setattr(service, "_RETRY_SECONDS", 0)
    await cluster.start(2)
    assert await paid(cluster, 2) == 1
