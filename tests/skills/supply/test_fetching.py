import aiohttp
import pytest
from aiohttp import web

from sion.skills.bundles import Bundle
from sion.skills.supply import fetching
from sion.storage import retrieval, server
from sion.storage.announcing import announce, announced
from sion.storage.desk import Desk
from sion.storage.shelf import Shelf
from tests.actors import ALICE, BOB, CAROL
from tests.skills.supply.rigs import elsewhere
from tests.storage.rigs import site, stored


@pytest.fixture
async def desk(client):
    chain = bytes.fromhex((await client.status()).chain)
    return Desk(client, CAROL, Shelf(chain, CAROL.account), print, print)


@pytest.fixture
async def url(desk):
    async with server.serve_data(desk, "127.0.0.1", 0) as listening:
        yield listening


@pytest.fixture
def install(market, monkeypatch, tmp_path_factory):
    """On a new machine each time."""

    async def run(flags="", code=0):
        with elsewhere(monkeypatch, tmp_path_factory.mktemp("home")):
            by = f"alice {market.agent.hex()}"
            printed = await market.install(f"--value 1 {flags}", by=by, code=code)
            assert market.place.exists() == (code == 0)
            return printed

    return run


async def test_a_bundle_travels_by_deal(market, sion, desk, url, install, refused, tmp_path):
    await sion("skill pack", market.folder, "--output", file := tmp_path / "reports.bundle")
    posted = await sion("storage post bob --price 0.5 --rounds 6 --provider carol", file)
    deal = posted.id_of("deal")
    await market.publish(f"--locator deal:{deal[:8]}")
    await refused(install(code=1), "is unaccepted")
    await sion(f"storage accept carol {deal}")
    await refused(install(code=1), "has announced no URL; give it with --from")
    await install(f"--from {url}")
    for address in (url, f"{url}/moved", url):
        await announce(desk, address)
        assert await announced(desk.client, CAROL.account) == address
    await refused(install(code=1), "needs --allow-private")
    await install(f"--allow-private {url.removeprefix('http://')}")
    await install(f"--bundle {file}")

    Bundle.kept_path(Bundle.read(file).root).unlink()
    file.write_text("changed since")
    await market.install("--value 1")  # from the shelf on this machine
    await refused(
        market.publish(f"--bond auditor --locator deal:{deal}", by="alice", code=1), "own"
    )
    market.write(body="Other.")
    await refused(market.publish(f"--locator deal:{deal}", 2, code=1), "is for other data")


async def test_a_provider_announces_where_it_listens(sion, client):
    printed = await sion("storage serve carol --listen 127.0.0.1:0 --announce --pulses 0")
    assert f"listening on {await announced(client, CAROL.account)}\n" in printed.out


async def test_only_the_clients_own_active_release_opens_a_deal(market, desk, url, monkeypatch):
    async def ask(deal, release):
        path = retrieval.RELEASED_PATH.format(deal=deal.hex(), release=release)
        async with aiohttp.request("GET", url + path) as response:
            return await response.read() if response.status == 200 else response.status

    data = Bundle.read(market.folder).data
    his = await stored(desk, data, provider=CAROL, poster=BOB)
    private = await stored(desk, b"private", provider=CAROL, poster=BOB)
    hers = await stored(desk, data, provider=CAROL, poster=ALICE)
    audit, release = await market.audit(), await market.publish()
    assert await ask(his, release) == data
    asked = (private, release), (hers, release), (hers, audit), (his, "00" * 32), (his, "00")
    assert [await ask(*each) for each in asked] == [403, 403, 403, 404, 400]
    with monkeypatch.context() as patch:
        patch.setattr(server, "TRANSFERS_PER_DEAL_MAX", 1)  # the last place is the client's
        assert await ask(his, release) == 429
    await market.break_bond(release, "publisher")
    assert await ask(his, release) == 403


async def test_a_url_gives_the_bundle_or_nothing(market, install, refused, monkeypatch):
    bodies, data = [], Bundle.read(market.folder).data

    async def send(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(bodies.pop())
        return response

    await market.publish()
    await refused(install(code=1), "it has no locator. --bundle takes any copy")
    async with site(send) as url:
        await market.publish(f"--locator {url}/reports.bundle")
        named = f"--allow-private {url.removeprefix('http://')}"
        bodies += [data, data + b"!", data[:-1]]
        await refused(install(code=1), "not a public address")
        assert len(bodies) == 3
        monkeypatch.setattr(fetching, "BUNDLE_BYTES_MAX", len(data))
        await refused(install(named, code=1), "the data has the root")
        await refused(install(named, code=1), f"longer than {len(data)} bytes")
        await install(named)
