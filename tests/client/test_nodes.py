import pytest
from aiohttp import web

from sion.client import Client, NodeError, NodeUnreachable, WrongChain
from sion.node.devnet import Settings, serve_devnet
from tests.actors import BOB
from tests.certificates import certified
from tests.client.doors import losing_the_request


@pytest.mark.parametrize(
    "given",
    [
        "a:1,https://b",
        " a:1 , https://b/ ,\r\n",
        ["a:1", "HTTPS://B"],
        ("a:1,https://b", "http://a:1/"),
    ],
)
def test_a_list_is_read_however_it_is_written(given, monkeypatch):
    assert Client(given).url == "http://a:1,https://b"
    monkeypatch.setenv("SION_NODE", Client(given).url)
    assert Client().url == Client([]).url == "http://a:1,https://b"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("a:1,ftp://b", "'ftp://b' is not a node's URL"),
        ("http://a http://b", "with commas between them"),
        (",", "is not a node's URL"),
        ("a:1,http://me:hun,ter2@b", "takes no user name or password; leave them out$"),
        ([f"a:{port}" for port in range(1, 102)], "101 nodes are named, and the most is 100"),
    ],
)
def test_a_bad_list_is_refused(given, words):
    with pytest.raises(NodeError, match=words):
        Client(given)


@pytest.fixture
async def stranger(tmp_path):
    async with serve_devnet(tmp_path / "other", Settings(manual_clock=True, validators=1)) as node:
        yield node


async def test_a_node_of_another_chain_is_never_believed(node, doors, stranger, unhurried):
    async with Client([doors[0].url, stranger.url]) as client:
        chain = (await client.status()).chain
        doors[0].fail(losing_the_request)
        with pytest.raises(NodeUnreachable, match=f"not the one first seen, {chain}"):
            await client.account(BOB.account)
    async with Client([stranger.url, node.url], chain=chain) as pinned:
        assert (await pinned.status()).chain == chain
    async with Client([stranger.url, node.url], chain="ab" * 32) as pinned:
        with pytest.raises(WrongChain, match="not the pinned abab"):
            await pinned.status()


async def test_a_node_that_comes_back_shows_its_genesis_again(doors, stranger):
    async def replaced(request, forward):
        raise web.HTTPTemporaryRedirect(stranger.url + request.path_qs)

    async with Client(doors[0].url) as client:
        await client.status()
        doors[0].fail(losing_the_request)
        with pytest.raises(NodeUnreachable):
            await client.status()
        doors[0].fail(replaced, "/")
        with pytest.raises(WrongChain):
            await client.status()


async def test_a_private_authority_is_named_in_the_environment(client, tmp_path, monkeypatch):
    genesis = await client._connection.nodes.current.fetch("/v1/genesis", None, 1 << 20)

    async def answer(request):
        return web.Response(body=genesis)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    tls = certified("localhost", authority := tmp_path / "authority.pem")
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    url = f"https://localhost:{runner.addresses[0][1]}"
    try:
        async with Client(url) as doubting:
            with pytest.raises(NodeUnreachable, match=r"is not trusted.*in SSL_CERT_FILE"):
                await doubting.wallets()
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        async with Client(url) as trusting:
            assert (await trusting.wallets()).devnet
    finally:
        await runner.cleanup()
