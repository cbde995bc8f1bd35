"""The rules of every operation that the native validator does not run itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sion._native.state import State
from sion.crypto.keys import KeyPolicy
from sion.ledger import operations
from sion.ledger.events import Event, encode_events
from sion.ledger.outcomes import SUCCESS
from sion.ledger.refusals import Refused
from sion.ledger.rules import accounts, charters, oversight
from sion.ledger.rules.context import Context
from sion.ledger.transactions import Transaction

Rule = Callable[[Context, Any], list[Event]]

RULES: dict[type[operations.Operation], Rule] = {
    operations.RotateKeys: accounts.rotate_keys,
    operations.Register: charters.register,
    operations.Spawn: charters.spawn,
    operations.SetCard: charters.set_card,
    operations.Suspend: oversight.suspend,
    operations.Resume: oversight.resume,
    operations.Revoke: oversight.revoke,
    operations.Narrow: oversight.narrow,
    operations.Reclaim: oversight.reclaim,
}

Verdict = tuple[int, bytes, bytes]
"""An outcome's code and detail, and the ids of the accounts that its events name."""


def rule_table(state: State) -> dict[int, Callable[[bytes, bytes, int, int], Verdict]]:
    """What the validator calls for each operation code, once the fee is paid."""
    return {kind.code: partial(_apply, state, rule) for kind, rule in RULES.items()}


def _apply(state: State, rule: Rule, body: bytes, digest: bytes, policy: int, now: int) -> Verdict:
    transaction = Transaction.decode(body)
    context = Context(state.get, transaction, digest, KeyPolicy(policy), now)
    try:
        events = rule(context, transaction.operation)
    except Refused as refused:
        return refused.refusal, refused.detail, b""
    for key, value in context.writes.items():
        state.put(key, value)
    parties = dict.fromkeys(account for event in events for account in event.accounts())
    return SUCCESS, encode_events(events), b"".join(parties)
