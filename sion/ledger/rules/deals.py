"""A storage deal from posting to closing."""

from itertools import zip_longest

from msgspec.structs import replace

from sion.crypto.merkle import verify_inclusion
from sion.ledger.deals import (
    ABANDONED_ROUNDS,
    ROUND_STEP,
    AcceptDeal,
    CloseDeal,
    Deal,
    DealAccepted,
    DealClosed,
    DealPosted,
    DealSettled,
    PostDeal,
    ProveStorage,
    RoundOpened,
    RoundProof,
    RoundProven,
    SettleDeal,
    deal_id,
    round_seed,
)
from sion.ledger.events import Event
from sion.ledger.objects import TREASURY, Kind
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context
from sion.ledger.rules.spending import check_evidence, draw_escrow
from sion.ledger.schedule import ROUNDS


def post(context: Context, operation: PostDeal) -> list[Event]:
    terms, provider, agent = operation.terms, operation.provider, operation.agent
    context.check_ahead(terms.accept_by)
    refund_to = draw_escrow(context, agent, provider, terms.escrow)
    check_evidence(context, agent, provider, terms.escrow, operation.evidence, context.now)
    identifier = deal_id(context.digest)
    context.put(identifier, Deal(context.sender, agent, refund_to, provider, terms))
    return [DealPosted(identifier, context.sender, provider, terms.escrow, agent)]


def accept(context: Context, operation: AcceptDeal) -> list[Event]:
    deal = context.existing(Deal, operation.deal)
    terms = deal.terms
    if deal.status != "Open":
        raise Refused(Refusal.DEAL_NOT_OPEN, operation.deal)
    if deal.provider and deal.provider != context.sender:
        raise Refused(Refusal.NOT_THE_PROVIDER, deal.provider)
    if context.now > terms.accept_by:
        raise Refused(Refusal.ACCEPT_TOO_LATE, terms.accept_by)
    if terms.collateral:
        context.refuse_agents()
        context.debit(context.sender, terms.collateral)

    start = (context.now // ROUND_STEP + 1) * ROUND_STEP
    end = start + terms.rounds * terms.round_length
    context.put(
        operation.deal, replace(deal, provider=context.sender, status="Active", start=start)
    )
    context.schedule(ROUNDS, start, Kind.DEAL, operation.deal)
    return [DealAccepted(operation.deal, deal.client, context.sender, terms.collateral, start, end)]


def open_round(context: Context, identifier: bytes, beacon: bytes) -> list[Event]:
    """Opens the round that holds now. Any that passed without a block stay unopened."""
    deal = context.existing(Deal, identifier)
    current, length = deal.round_at(context.now), deal.terms.round_length
    if deal.status != "Active" or deal.start is None or current is None:
        return []
    seed = round_seed(identifier, beacon)
    opened = replace(
        deal, round=current, seed=seed, opened=deal.opened + 1, unproven=deal.unproven + 1
    )
    context.put(identifier, opened)
    if current + 1 < deal.terms.rounds:
        context.schedule(ROUNDS, deal.start + (current + 1) * length, Kind.DEAL, identifier)
    return [RoundOpened(identifier, deal.client, deal.provider, current)]


def prove(context: Context, operation: ProveStorage) -> list[Event]:
    return [_prove_round(context, proof) for proof in operation.proofs]


def settle(context: Context, operation: SettleDeal) -> list[Event]:
    deal = _provided(context, operation.deal)
    rounds = deal.proven - deal.collected
    if rounds == 0:
        raise Refused(Refusal.NOTHING_TO_COLLECT, operation.deal)
    amount = rounds * deal.terms.price
    context.put(operation.deal, replace(deal, collected=deal.proven))
    context.credit(context.sender, amount)
    return [DealSettled(operation.deal, deal.client, deal.provider, rounds, amount)]


def close(context: Context, operation: CloseDeal) -> list[Event]:
    deal = context.existing(Deal, operation.deal)
    terms, end = deal.terms, deal.end
    if deal.status == "Closed":
        raise Refused(Refusal.DEAL_CLOSED, operation.deal)
    ended = end is not None and context.now >= end
    # The backer too, or a revoked agent's escrow would be stuck.
    if context.sender not in (deal.client, deal.refund_to, deal.provider if ended else None):
        raise Refused(Refusal.NOT_A_PARTY, deal.client)
    if end is None:
        forfeited = 0
    elif ended:
        forfeited = terms.collateral * (deal.opened - deal.proven) // terms.rounds
    elif (missed := deal.missed_in_a_row(context.now)) >= ABANDONED_ROUNDS:
        forfeited = terms.collateral
    else:
        raise Refused(Refusal.DEAL_RUNNING, end, missed, ABANDONED_ROUNDS)

    refund = (terms.rounds - deal.proven) * terms.price
    to_provider = deal.money - refund - forfeited
    closed = replace(deal, status="Closed", collected=deal.proven, forfeited=forfeited)
    context.put(operation.deal, closed)
    context.credit(deal.refund_to, refund)
    context.credit(TREASURY, forfeited)
    if deal.provider:
        context.credit(deal.provider, to_provider)
    parties = operation.deal, deal.client, deal.provider
    return [DealClosed(*parties, to_provider, deal.refund_to, refund, forfeited)]


def _provided(context: Context, identifier: bytes) -> Deal:
    deal = context.existing(Deal, identifier)
    if deal.status != "Active" or deal.provider is None:
        raise Refused(Refusal.DEAL_NOT_ACTIVE, identifier)
    if deal.provider != context.sender:
        raise Refused(Refusal.NOT_THE_PROVIDER, deal.provider)
    return deal


def _prove_round(context: Context, proof: RoundProof) -> Event:
    deal = _provided(context, proof.deal)
    if not proof.round == deal.round == deal.round_at(context.now):
        raise Refused(Refusal.WRONG_ROUND, proof.round, proof.deal)
    if deal.unproven == 0:
        raise Refused(Refusal.ROUND_PROVEN, proof.round, proof.deal)
    terms = deal.terms
    for index, shown in zip_longest(deal.challenged_leaves(), proof.leaves):
        if (
            index is None
            or shown is None
            or not verify_inclusion(shown.leaf, index, terms.leaves, shown.path, terms.root)
        ):
            raise Refused(Refusal.BAD_STORAGE_PROOF, index or 0, proof.deal)
    context.put(proof.deal, replace(deal, proven=deal.proven + 1, unproven=0))
    return RoundProven(proof.deal, deal.client, deal.provider, proof.round)
