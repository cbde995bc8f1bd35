"""`sion node`: running a chain with other operators."""

import click

from sion.cli.base import LazyGroup

_COMMANDS = {
    "init": ("node.founding.init", "Make a validator's keys, and its card for the others."),
    "account": ("node.founding.account", "Write a wallet's public keys, for a genesis to fund."),
    "genesis": ("node.founding.genesis", "Assemble a new chain from validators' cards."),
    "show": ("node.showing.show", "What a card, genesis, decision or evidence file says."),
    "run": ("node.running.run", "Run a validator or a follower."),
    "propose": ("node.deciding.propose", "Write a decision: other validators, or a restart."),
    "sign": ("node.deciding.sign", "Add this validator's signature to a decision."),
    "decide": ("node.deciding.decide", "Merge a decision's signed copies, and put it in force."),
    "evidence": ("node.showing.evidence", "List or check proofs that a validator signed twice."),
    "backup": ("node.upkeep.backup", "Copy a node's chain, also while it runs."),
    "restore": ("node.upkeep.restore", "Put a backup's chain into a node's folder."),
    "check": ("node.upkeep.check", "Recompute a stored chain's roots and supply."),
}


@click.group(cls=LazyGroup, table=_COMMANDS)
def node() -> None:
    """Run a chain with other operators, or follow one.

    A validator's ID is its 64 hex digits, or at least the first 4.
    """
