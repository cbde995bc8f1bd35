from contextlib import AsyncExitStack

import pytest

from sion.channels import Setting
from sion.channels.accounts import Account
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
