"""What people type for an account or an agent: a local name, an id, or the start of one."""

import re

from sion import api
from sion.client.client import Client
from sion.client.connection import NodeError
from sion.client.wallets import UnknownName, Wallets
from sion.ledger.view import AgentInfo

_ID_OR_PREFIX = re.compile(rf"[0-9a-fA-F]{{{api.PREFIX_DIGITS_MIN},64}}")


async def find_agent(client: Client, wallets: Wallets, text: str) -> AgentInfo:
    """The agent with this id or unique prefix, or the latest one of the wallet so named."""
    text = text.strip()
    if text not in wallets and _ID_OR_PREFIX.fullmatch(text):
        return await client.agent(text)
    wallet = wallets.load(text)
    agent = (await client.account(wallet.account)).agent
    if agent is None:
        raise UnknownName(
            f"{wallet.name} is not an agent on this chain; `sion agent register` makes it one"
        )
    return await client.agent(agent)


async def find_account(client: Client, wallets: Wallets, text: str) -> bytes:
    """The account with this name or id. An agent's id stands for that agent's account.

    Money sent to the agent's id itself would be lost, since no keys hash to it.
    """
    account = wallets.account(text)
    if text in wallets:
        return account
    try:
        return (await client.agent(account)).agent.charter.account
    except NodeError as error:
        if error.status != 404:
            raise
        return account
