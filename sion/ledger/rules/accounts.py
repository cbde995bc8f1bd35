"""Rules about accounts themselves."""

from msgspec.structs import replace

from sion.crypto.keys import PublicKeys
from sion.ledger.events import Event, KeysRotated, Transferred
from sion.ledger.objects import Kind
from sion.ledger.operations import RotateKeys
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context


def rotate_keys(context: Context, operation: RotateKeys) -> list[Event]:
    account = context.account(context.sender)
    if account.signer:
        raise Refused(Refusal.KEYLESS_ACCOUNT)
    keys = PublicKeys(operation.keys)
    context.put_bytes(Kind.KEYS, keys.digest, keys.encoded)
    context.put(context.sender, replace(account, keys=keys.digest, rotations=account.rotations + 1))
    return [KeysRotated(context.sender, keys.digest)]


def move(context: Context, source: bytes, target: bytes, amount: int) -> list[Event]:
    """Moves own balance as part of a larger operation."""
    if amount == 0:
        return []
    context.debit(source, amount)
    context.credit(target, amount)
    return [Transferred(source, target, amount)]
