import aiohttp
import msgspec
import pytest
from aiohttp import web
from msgspec.structs import replace

from sion.client import USD, CloseDeal, SionError, Wallet
from sion.storage import retrieval, server
from sion.storage.content import WrongData
from sion.storage.retrieval import fetch, sign_request
from sion.storage.server import serve_data
from tests.actors import ALICE, BOB, CAROL, chartered
from tests.storage.rigs import site, some_data, stored

DATA = some_data((2 << 20) + 7)


@pytest.fixture
async def url(desk):
    async with serve_data(desk, "127.0.0.1", 0) as listening:
        yield listening


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "copy"


async def nonce_of(url):
    async with aiohttp.request("GET", url + retrieval.NONCE_PATH) as response:
        return msgspec.json.decode(await response.read(), type=retrieval.NonceAnswer).nonce


async def ask(url, deal, request):
    """The status, with the data or the reason."""
    body = request if isinstance(request, bytes) else msgspec.json.encode(request)
    path = retrieval.DATA_PATH.format(deal=deal.hex())
    async with aiohttp.request("POST", url + path, data=body) as response:
        if response.status == 200:
            return 200, await response.read()
        ((key, reason),) = (await response.json()).items()
        assert key == "error"
        return response.status, reason


async def test_the_client_and_its_backer_get_the_data(desk, client, url, output):
    agent = await chartered(client)
    found = await client.deal(await stored(desk, DATA, poster=agent.wallet, agent=agent.id))
    for wallet in (agent.wallet, ALICE):
        await fetch(client, wallet, found, url, output)
        assert output.read_bytes() == DATA
        output.unlink()
    for stranger in (BOB, CAROL):
        with pytest.raises(SionError, match=r"403.*only a deal's client"):
            await fetch(client, stranger, found, url, output)
    assert list(output.parent.iterdir()) == []


async def test_a_request_works_once(desk, client, url, monkeypatch):
    deal, signer = await stored(desk, DATA), await client.signer(ALICE)
    request = sign_request(signer, ALICE.account, deal, BOB.account, await nonce_of(url))
    assert await ask(url, deal, request) == (200, DATA)
    assert await ask(url, deal, request) == (
        403,
        "this request has been used; sign one with a new nonce",
    )
    async with serve_data(desk, "127.0.0.1", 0) as restarted:
        assert (await ask(restarted, deal, request))[0] == 403
    monkeypatch.setattr(server, "NONCE_SECONDS", 0)
    late = sign_request(signer, ALICE.account, deal, BOB.account, await nonce_of(url))
    assert "expired" in (await ask(url, deal, late))[1]


async def test_a_signature_counts_only_for_its_own_deal_provider_chain_and_purpose(
    desk, client, url
):
    deal, other = await stored(desk, DATA), await stored(desk, b"other")
    alice, carol, nonce = (
        await client.signer(ALICE),
        await client.signer(CAROL),
        await nonce_of(url),
    )
    good = sign_request(alice, ALICE.account, deal, BOB.account, nonce)
    message = retrieval.signed_message(deal, BOB.account, ALICE.account, nonce)
    by_carol = sign_request(carol, ALICE.account, deal, BOB.account, nonce)
    elsewhere = retrieval.signature_context(bytes(32))
    for request in (
        sign_request(alice, ALICE.account, other, BOB.account, nonce),
        sign_request(alice, ALICE.account, deal, CAROL.account, nonce),
        replace(good, signature=alice.keys.sign(message, elsewhere)),
        replace(good, signature=alice.keys.sign(message, alice.domains.single)),
        replace(good, signature=good.signature[:2420]),
        replace(good, signature=b""),
        replace(good, signature=by_carol.signature),
        replace(good, nonce=await nonce_of(url)),
    ):
        status, reason = await ask(url, deal, request)
        assert (status, reason[:13]) == (403, "the signature")
    assert await ask(url, deal, by_carol) == (403, "these are not the account's current keys")
    for malformed in (b"", b"{}", b"\xff", b"[" * 9999, replace(good, keys=b"\x07")):
        assert (await ask(url, deal, malformed))[0] == 400
    assert (await ask(url, deal, bytes(70_000)))[0] == 413
    assert await ask(url, deal, good) == (200, DATA)


async def test_rotated_keys_no_longer_count(desk, client, url, output):
    owner = Wallet.generate("owner")
    await client.faucet(owner.account, 10 * USD)
    deal, before = await stored(desk, DATA, poster=owner), await client.signer(owner)
    assert (await client.send(owner, await client.rotation(owner))).ok
    request = sign_request(before, owner.account, deal, BOB.account, await nonce_of(url))
    assert await ask(url, deal, request) == (403, "these are not the account's current keys")
    assert (await fetch(client, owner, await client.deal(deal), url, output)).size == len(DATA)


async def test_damaged_lost_and_closed_data_write_nothing(desk, client, url, output, said):
    found = await client.deal(await stored(desk, DATA))
    output.write_bytes(b"mine")
    with pytest.raises(SionError, match="exists"):
        await fetch(client, ALICE, found, url, output)
    desk.shelf.data_path(found.id).write_bytes(DATA[:-1] + bytes([DATA[-1] ^ 1]))
    with pytest.raises(WrongData, match="nothing was written"):
        await fetch(client, ALICE, found, url, output, overwrite=True)
    desk.shelf.free(found.id)
    with pytest.raises(SionError, match=r"410.*has lost"):
        await fetch(client, ALICE, found, url, output, overwrite=True)
    await client.advance(200)
    assert (await client.send(ALICE, CloseDeal(found.id))).ok
    with pytest.raises(SionError, match=r"410.*closed"):
        await fetch(client, ALICE, found, url, output, overwrite=True)
    assert [path.read_bytes() for path in output.parent.iterdir()] == [b"mine"]
    assert any("no longer has its root" in line for line in said)


async def test_what_is_no_provider_is_named(desk, client, output):
    async def page(request):
        return web.Response(text="<html>")

    found = await client.deal(await stored(desk, b"x"))
    async with site(page) as url:
        with pytest.raises(SionError, match="not as a storage provider"):
            await fetch(client, ALICE, found, url, output)
