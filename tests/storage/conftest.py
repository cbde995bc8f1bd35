import pytest
from aiohttp import web

from sion.storage.desk import Desk
from sion.storage.shelf import Shelf
from tests.actors import BOB
from tests.storage.rigs import site, some_data


@pytest.fixture
def said():
    return []


@pytest.fixture
async def desk(client, said):
    """Bob's. What it says and warns of goes to `said`."""
    chain = bytes.fromhex((await client.status()).chain)
    return Desk(client, BOB, Shelf(chain, BOB.account), said.append, said.append)


@pytest.fixture
async def origin():
    """The URL of `some_data()`."""

    async def send(request):
        return web.Response(body=some_data())

    async with site(send) as url:
        yield url
