"""Handing the chain to the next validators. The decision was checked before it got here."""

from sion.ledger.events import Event
from sion.ledger.rules.context import Context
from sion.ledger.validators import IN_FORCE, SetValidators, ValidatorsChanged


def hand_over(context: Context, operation: SetValidators) -> list[Event]:
    successors = operation.validators
    context.put(IN_FORCE, successors)
    return [ValidatorsChanged(successors.epoch, tuple(each.id for each in successors.members))]
