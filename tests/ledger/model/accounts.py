"""An account's own balance and its keys."""

from sion.ledger.operations import RotateKeys, Transfer
from sion.ledger.refusals import Refusal
from tests.ledger.model.ids import keys_digest
from tests.ledger.model.world import Agent, Call, World, require


def transfer(world: World, call: Call, operation: Transfer) -> None:
    sender = world.accounts[call.sender]
    if sender.agent:
        allowed = operation.to == sender.agent.backer or feeds(world, sender.agent, operation.to)
        require(allowed, Refusal.OWN_BALANCE_RESTRICTED)
    require(operation.amount <= sender.balance, Refusal.INSUFFICIENT_BALANCE)
    world.move(call.sender, operation.to, operation.amount)


def feeds(world: World, agent: Agent, account: bytes) -> bool:
    """Fee money goes to children and to keyless agents signed for, never to another backer's."""
    receiver = world.accounts[account]
    if receiver.agent is None or receiver.agent.backer != agent.backer:
        return False
    return receiver.agent.parent is agent or receiver.signer == agent.account


def rotate_keys(world: World, call: Call, operation: RotateKeys) -> None:
    account = world.accounts[call.sender]
    require(not account.signer, Refusal.KEYLESS_ACCOUNT)
    account.keys = keys_digest(operation.keys)
    account.rotations += 1
    world.keys[account.keys] = operation.keys
