from contextlib import AsyncExitStack
from importlib import import_module

import pytest

from sion.channels import Setting
from sion.channels.accounts import Account
from tests.channels.hearing import listening_agent
from tests.channels.made_up import MADE_UP, MadeUp


@pytest.fixture
def service():
    return MadeUp()


@pytest.fixture
async def open_account(service):
    """On the made-up service. Each call ends the account before it, as a restart would."""
    async with AsyncExitStack() as stack:

        async def reopen():
            await stack.aclose()
            account = Account(MADE_UP, service, Setting({}, service.clock, service.sleep))
            stack.push_async_callback(account.listener.close)
            return account

        yield reopen


@pytest.fixture
async def rig(request, tmp_path_factory):
    """Of the messenger whose folder the test is in, as is `agent`."""
    open_rig = import_module(f"tests.channels.{request.path.parent.name}.rig").open_rig
    async with open_rig(tmp_path_factory) as opened:
        yield opened


@pytest.fixture
async def agent(request, rig, monkeypatch):
    async with listening_agent(request.path.parent.name, rig, monkeypatch) as listening:
        yield listening
