"""Storage deals."""

from sion.ledger.deals import AcceptDeal, CloseDeal, PostDeal, ProveStorage, SettleDeal
from sion.ledger.refusals import Refusal
from tests.ledger.model import spending
from tests.ledger.model.ids import TREASURY, digest, root_above
from tests.ledger.model.records import Deal
from tests.ledger.model.world import Call, World, require


def post(world: World, call: Call, operation: PostDeal) -> None:
    terms, provider = operation.terms, operation.provider
    escrow = terms.price * terms.rounds
    require(terms.accept_by > world.now, Refusal.DEADLINE_NOT_AHEAD)
    agent = spending.check_escrow(world, call, operation.agent, provider, escrow)
    spending.check_evidence(world, agent, provider, escrow, operation.evidence)
    refund_to = spending.draw_escrow(world, call, agent, escrow)
    deal = Deal(call.sender, operation.agent, refund_to, provider, terms)
    world.deals[digest("deal", call.digest)] = deal


def accept(world: World, call: Call, operation: AcceptDeal) -> None:
    deal = known(world, operation.deal)
    require(deal.status == "Open", Refusal.DEAL_NOT_OPEN)
    require(deal.provider in (None, call.sender), Refusal.NOT_THE_PROVIDER)
    require(world.now <= deal.terms.accept_by, Refusal.ACCEPT_TOO_LATE)
    is_agent = world.accounts[call.sender].agent
    require(not (is_agent and deal.terms.collateral), Refusal.OWN_BALANCE_RESTRICTED)
    world.take(call.sender, deal.terms.collateral)
    deal.status, deal.provider = "Active", call.sender
    deal.start = next(each for each in range(world.now + 1, world.now + 9) if each % 8 == 0)


def open_rounds(world: World, beacon: bytes) -> None:
    for identifier, deal in world.deals.items():
        if deal.status == "Active" and 0 <= deal.round_at(world.now) < deal.terms.rounds:
            seed = digest("storage seed", identifier, beacon)
            deal.seeds.setdefault(deal.round_at(world.now), seed)


def challenged(deal: Deal, number: int) -> list[int]:
    prefix, count = deal.seeds[number] + number.to_bytes(8, "little"), deal.terms.challenges
    hashes = [digest("storage challenge", prefix, bytes([k])) for k in range(count)]
    return [int.from_bytes(each[:8], "big") % deal.terms.leaves for each in hashes]


def prove(world: World, call: Call, operation: ProveStorage) -> None:
    shown = set()
    for proof in operation.proofs:
        deal = provided(world, call, proof.deal)
        current = deal.round_at(world.now)
        require(proof.round == current < deal.terms.rounds, Refusal.WRONG_ROUND)
        require(current not in deal.proven and proof.deal not in shown, Refusal.ROUND_PROVEN)
        require(len(proof.leaves) == deal.terms.challenges, Refusal.BAD_STORAGE_PROOF)
        for index, each in zip(challenged(deal, current), proof.leaves, strict=True):
            root = root_above(each.leaf, index, deal.terms.leaves, each.path)
            require(root == deal.terms.root, Refusal.BAD_STORAGE_PROOF)
        shown.add(proof.deal)
    for proof in operation.proofs:
        world.deals[proof.deal].proven.add(proof.round)


def settle(world: World, call: Call, operation: SettleDeal) -> None:
    deal = provided(world, call, operation.deal)
    require(len(deal.proven) > deal.collected, Refusal.NOTHING_TO_COLLECT)
    collect(world, deal)


def close(world: World, call: Call, operation: CloseDeal) -> None:
    deal = known(world, operation.deal)
    terms, running = deal.terms, deal.status == "Active"
    require(deal.status != "Closed", Refusal.DEAL_CLOSED)
    ended = running and deal.round_at(world.now) >= terms.rounds
    for_client = call.sender in (deal.client, deal.refund_to)
    require(for_client or (ended and call.sender == deal.provider), Refusal.NOT_A_PARTY)
    if ended:
        deal.forfeited = terms.collateral * len(deal.seeds.keys() - deal.proven) // terms.rounds
    elif running:
        missed = [each for each in deal.since_last_proof if each < deal.round_at(world.now)]
        require(len(missed) >= 3, Refusal.DEAL_RUNNING)
        deal.forfeited = terms.collateral
    if running:
        collect(world, deal)
        world.give(deal.provider, terms.collateral - deal.forfeited)
        world.give(TREASURY, deal.forfeited)
    world.give(deal.refund_to, (terms.rounds - len(deal.proven)) * terms.price)
    deal.status = "Closed"


def collect(world: World, deal: Deal) -> None:
    world.give(deal.provider, (len(deal.proven) - deal.collected) * deal.terms.price)
    deal.collected = len(deal.proven)


def known(world: World, identifier: bytes) -> Deal:
    require(identifier in world.deals, Refusal.UNKNOWN_DEAL)
    return world.deals[identifier]


def provided(world: World, call: Call, identifier: bytes) -> Deal:
    deal = known(world, identifier)
    require(deal.status == "Active", Refusal.DEAL_NOT_ACTIVE)
    require(deal.provider == call.sender, Refusal.NOT_THE_PROVIDER)
    return deal
