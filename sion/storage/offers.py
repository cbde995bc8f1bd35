"""The terms that a client offers unless told otherwise, and how its deal stands."""

from sion.client import Deal, Found

ACCEPT_WITHIN_PULSES = 200


def usual_collateral(provider: bytes | None, escrow: int) -> int:
    """Without any, a stranger could take an open deal and lose nothing by dropping it."""
    return 0 if provider else escrow


def missed_rounds(found: Found[Deal]) -> int:
    deal = found.value
    return deal.opened - deal.proven - deal.awaits_proof(found.pulse)


def deal_status(found: Found[Deal]) -> str:
    deal, now = found.value, found.pulse
    if deal.status == "Open":
        late = now > deal.terms.accept_by
        return "Open, too late to accept" if late else f"Open until Pulse {deal.terms.accept_by}"
    if deal.status == "Closed":
        return "Closed"
    if (number := deal.round_at(now)) is not None:
        return f"Active, in round {number}" + (", awaiting its proof" * deal.awaits_proof(now))
    return "Active, not yet begun" if now < (deal.start or 0) else "Active, ended and to be closed"
