"""The light client across changes of validators, against headers that real keys have signed."""

import asyncio
import json
from functools import cache

import msgspec
import pytest
from aiohttp import web

from sion import api
from sion.client import BadProof, Client, NodeError, NodeUnreachable, endpoint
from sion.crypto import merkle
from sion.crypto.hashing import NO_DIGEST
from sion.ledger.devnet import devnet_genesis, well_known_keys
from sion.ledger.headers import Certificate, Handover, Header
from sion.ledger.transactions import PROTOCOL_VERSION, ChainDomains
from sion.ledger.validators import Validator, ValidatorSet
from sion.store.files import StoreError
from tests.actors import proxy

keys_of = cache(well_known_keys)


def only(name, epoch):
    return ValidatorSet(epoch, (Validator(keys_of(name).public.encoded, epoch + 1),))


@cache
def genesis():
    return devnet_genesis(only("alice", 0).members, 0, 1000)


@cache
def certificate(header, name):
    signature = keys_of(name).sign(header.digest, ChainDomains(header.chain_id).header)
    return Certificate(header, {0: signature})


class Told:
    """A node's story. Each block is its epoch, who signs it, and whom it names for the next."""

    def __init__(self, *blocks):
        self.tell(*blocks)
        self.page_size, self.padding, self.pages = 16, 0, 0
        self.before_answering = None

    def tell(self, *blocks):
        self.headers, self.handovers, self.signer = [], [], blocks[-1][1]
        for height, (epoch, signer, named) in enumerate(blocks):
            following = only(named, epoch + (named != signer))
            history = merkle.root([each.digest for each in self.headers])
            place = PROTOCOL_VERSION, genesis().chain_id, epoch, height, 0, 0, 0, 0
            self.headers.append(Header(*place, *[NO_DIGEST] * 4, following.digest, history))
            if named != signer:
                self.handovers.append(Handover(certificate(self.headers[-1], signer), following))

    async def interfere(self, request, _):
        answer = getattr(self, request.path.removeprefix("/v1/"))(request.query)
        if request.path == "/v1/head" and (waiting := self.before_answering):
            self.before_answering = None
            await waiting()
        return web.Response(body=msgspec.json.encode(answer) + b" " * self.padding)

    def genesis(self, _):
        return api.GenesisAnswer(genesis().chain_id.hex(), genesis().encode())

    def head(self, query):
        *earlier, head = self.headers
        since, tree = int(query.get("since", head.height)), [each.digest for each in earlier]
        proof = merkle.Tree(tree).inclusion_proof(since) if since < head.height else []
        signatures = certificate(head, self.signer).signatures
        return api.Anchor(head.encode(), [], head.encode(), signatures, proof)

    def epochs(self, query):
        self.pages += 1
        page = self.handovers[int(query["epoch"]) :][: self.page_size]
        return api.EpochsPage(list(map(api.HandoverView.of, page)), more=True)


ALICES = [(0, "alice", "alice"), (0, "alice", "bob")]
BOBS = [(1, "bob", "bob"), (1, "bob", "carol")]
CAROLS = [(2, "carol", "carol")]
HONEST = [*ALICES, *BOBS, *CAROLS]


@pytest.fixture
def light(stack, brisk, unhurried):
    async def of(*stories, **options):
        urls = [await stack.enter_async_context(proxy("", each.interfere)) for each in stories]
        return (await stack.enter_async_context(Client(urls, **options))).light

    return of


async def test_it_follows_every_handover_and_remembers_where_it_got(light):
    node = Told(*HONEST)
    node.page_size = 1
    trust = await (await light(node)).header()
    assert (trust.newest.epoch, trust.stake, trust.total_stake, node.pages) == (2, 3, 3, 2)
    assert (await (await light(node)).validators()).value == only("carol", 2)
    assert node.pages == 2


async def test_the_validators_after_an_epochs_last_header_are_its_successors(light):
    client = await light(Told(*ALICES))
    for _ in range(2):
        proven = await client.validators()
        assert (proven.value, proven.trust.newest.epoch) == (only("bob", 1), 0)


def replacing_the_successors(node):
    node.tell(*ALICES, (1, "carol", "carol"))
    node.handovers[0] = Handover(node.handovers[0].certificate, only("carol", 1))


LIES = {
    "signed by a stranger": lambda node: node.tell((0, "bob", "carol"), (1, "carol", "carol")),
    "other successors": replacing_the_successors,
    "a skipped handover": lambda node: node.handovers.pop(0),
    "a repeated handover": lambda node: node.handovers.insert(0, node.handovers[0]),
    "no handover": lambda node: node.handovers.clear(),
    "the old keys in the new epoch": lambda node: node.tell(*ALICES, (1, "alice", "alice")),
    "an epoch far ahead": lambda node: node.tell(*HONEST, (2**62, "carol", "carol")),
    "a header before its epoch": lambda node: setattr(
        node, "headers", Told((2, "carol", "carol")).headers
    ),
}


@pytest.mark.parametrize("lie", LIES)
async def test_no_lie_about_a_handover_passes_or_is_remembered(light, lie, sion_home):
    LIES[lie](liar := Told(*HONEST))
    with pytest.raises(BadProof):
        await (await light(liar)).header()
    assert liar.pages <= 2
    assert not list(sion_home.glob("headers/*.json"))
    assert (await (await light(liar, Told(*HONEST))).header()).newest.epoch == 2


@pytest.mark.parametrize("seen", [ALICES, [*ALICES, BOBS[0]], HONEST], ids=len)
async def test_retired_validators_certify_nothing_more(light, seen):
    """The one who is asked has been running since before another process saw the change."""
    node = Told(ALICES[0])
    client = await light(node)
    await client.header()
    await (await light(Told(*seen))).header()
    node.tell(*seen, *[(0, "alice", "alice")] * 2)
    with pytest.raises(BadProof, match="epoch 0, who had handed over"):
        await client.header()


async def test_retired_validators_hand_over_only_once(light):
    node = Told(*ALICES)
    client = await light(node)
    await client.header()
    node.tell(*ALICES, (0, "alice", "carol"), (1, "carol", "carol"))
    node.handovers.pop(0)
    with pytest.raises(BadProof, match="ends epoch 0 at block 2, which contradicts"):
        await client.header()


async def test_a_node_that_is_an_epoch_behind_is_passed_over(light):
    await (await light(Told(*HONEST))).header()
    assert (await (await light(Told(*ALICES), Told(*HONEST))).header()).newest.epoch == 2
    lone = await light(Told(*ALICES))
    with pytest.raises(NodeUnreachable, match="behind, in epoch 0"):
        await lone.header()
    await lone.forget()
    assert (await lone.header()).newest.epoch == 0


@pytest.mark.parametrize("honest", [True, False])
async def test_an_answer_that_a_handover_overtakes_is_asked_for_again(light, honest):
    retired = [ALICES[0]] * 7
    node = Told(*(ALICES[:1] if honest else retired))
    client = await light(node, patience_seconds=0, remember=False)

    async def change():
        node.tell(*HONEST)
        await asyncio.gather(*(client.header() for _ in range(5)))
        if not honest:
            node.tell(*retired)

    node.before_answering = change
    if honest:
        assert (await client.header()).newest.epoch == 2
    else:
        with pytest.raises(BadProof, match="had handed over"):
            await client.header()


async def test_padded_pages_use_up_a_bounded_allowance(light, monkeypatch):
    monkeypatch.setattr(endpoint, "PROOF_BYTES_MAX", 50_000)
    node = Told(*HONEST)
    node.page_size = 1
    await (await light(node, remember=False)).header()
    node.padding = 15_000
    with pytest.raises(NodeError, match="answered with more than"):
        await (await light(node, remember=False)).header()


@pytest.mark.parametrize(
    ("change", "words"),
    [({"version": 2}, "format version 2"), ({"validators": "AAAA"}, "cannot read")],
)
async def test_a_file_that_cannot_be_read_is_kept_until_it_is_forgotten(
    light, sion_home, change, words
):
    client = await light(Told(*HONEST))
    await client.header()
    (path,) = sion_home.glob("headers/*.json")
    path.write_text(content := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(StoreError, match=f"{words}.*verify --forget"):
        await client.header()
    assert path.read_text() == content
    await client.forget()
    assert (await client.header()).newest.epoch == 2
