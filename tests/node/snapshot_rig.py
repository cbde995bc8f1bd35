"""A source of snapshots whose blocks a test makes one by one, and a node that joins from it."""

from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from sion.crypto.verifier import BatchVerifier
from sion.ledger.headers import Certificate, Handover
from sion.ledger.validators import Validator
from sion.node.base import Node
from sion.node.clock import Clock
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.joining import join
from sion.node.cluster.sources import Source
from sion.node.feed import FeedApi
from sion.node.problems import answer_errors
from sion.node.sequencer import Limits
from sion.node.serving import answering, listen, url_of
from tests.ledger.harness import keys

VERIFIER = BatchVerifier(threads=1)


def certified(runner, header, epoch=None):
    """Each epoch has one validator, named after it."""
    signer = keys(f"dual validator {header.epoch if epoch is None else epoch}")
    return Certificate(header, {0: signer.sign(header.digest, runner.domains.header)})


class Certifying(Node):
    role = "validator"

    def __init__(self, runner):
        super().__init__(runner.chain, VERIFIER, None, Clock(), Limits())
        self.runner, self.ended = runner, []
        self.certify()

    def certify(self):
        self.certificate = certified(self.runner, self.chain.head)

    def end_epoch(self):
        chain = self.chain
        member = Validator(keys(f"dual validator {len(self.ended) + 1}").public.encoded, 1)
        successors = chain.validators.followed_by([member])
        chain.commit(chain.execute([], chain.head.time_ms, successors=successors))
        self.certify()
        self.ended.append(Handover(self.certificate, successors))

    def handovers(self, epoch, limit):
        return self.ended[epoch : epoch + limit]

    def roster(self, own_url):
        return []


@asynccontextmanager
async def serving(runner):
    node = Certifying(runner)
    application = web.Application(middlewares=[answer_errors(node)])
    FeedApi(node, runner.folder).mount(application)
    with listen("127.0.0.1", 0) as listener:
        node.url = url_of(listener, "127.0.0.1")
        async with answering(application, listener):
            yield node


async def join_from(url, chain, path, above=None):
    """`chain` gives the genesis and its header, and nothing else."""
    async with aiohttp.ClientSession() as session:
        above = above or chain.history.header(0)
        return await join(Source(session, url), chain.genesis, NodeFolder(path), VERIFIER, above)


def files_in(path):
    return {each: each.is_file() and each.read_bytes() for each in path.rglob("*")}
