from sion.ledger.outcomes import Outcome
from sion.ledger.refusals import Refusal

# Receipts and other people's programs hold these. Add to the list, and never change a line of it.
CODES = {
    1: "malformed",
    2: "too_large",
    3: "unknown_version",
    4: "unknown_operation",
    5: "unknown_keys",
    6: "bad_signature",
    7: "expired",
    8: "valid_too_long",
    9: "wrong_keys",
    10: "wrong_consent",
    11: "fee_too_low",
    12: "fee_unaffordable",
    100: "insufficient_balance",
    101: "own_balance_restricted",
    102: "keyless_account",
    103: "bond_needs_dual_keys",
    110: "unknown_agent",
    111: "not_the_agent",
    112: "charter_revoked",
    113: "charter_suspended",
    114: "budget_exceeded",
    115: "charter_expired",
    116: "payee_not_allowed",
    117: "above_payment_limit",
    118: "bucket_too_low",
    130: "consent_required",
    131: "already_chartered",
    132: "backs_itself",
    133: "expiry_not_ahead",
    134: "may_not_delegate",
    135: "too_deep",
    136: "wider_payees",
    137: "wider_payment_limit",
    138: "wider_expiry",
    139: "receipts_required",
    140: "burst_exhausted",
    141: "rate_exhausted",
    150: "not_an_overseer",
    151: "not_suspended",
    152: "not_the_suspender",
    153: "only_backer_loosens",
    154: "not_principal_or_backer",
    155: "still_live",
    156: "already_reclaimed",
}


def test_codes_keep_their_numbers():
    assert {refusal.value: refusal.label for refusal in Refusal} == CODES


def test_a_code_from_a_newer_ledger_is_still_a_refusal():
    for code, status in ((99, "rejected"), (9999, "failed")):
        outcome = Outcome(bytes(32), code, 0, 0, 0, 0, b"")
        assert (outcome.status, outcome.refusal) == (status, None)
        assert outcome.reason == f"refusal {code}, which a newer sion can explain"
