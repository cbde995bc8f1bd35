"""Which deals a provider takes, and what it must have in hand for them."""

import re
from dataclasses import dataclass
from fractions import Fraction

from sion.client.sentences.phrases import usd
from sion.crypto.bundle import LEAF_BYTES
from sion.errors import SionError
from sion.ledger.deals import DealTerms
from sion.ledger.money import USD
from sion.ledger.transactions import fee_for
from sion.storage.content import leaves_in

COLLECT_MIN = USD // 10
"""Less than this waits for the deal's close, so that collecting costs about 1% at most."""

_SMALL_FEE = fee_for(2048)
_HASH_BYTES_ENCODED = 34
_UNIT_BYTES = {"": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("i", 1024))
}


@dataclass(frozen=True)
class Limits:
    size_bytes: int = 1 << 30
    space_bytes: int = 10 << 30
    price_min: int = 0
    """For a round."""
    collateral_max: int = 100 * USD
    duration_pulses: int | None = None
    allow_local: bool = False

    def objection(self, terms: DealTerms) -> str | None:
        if terms.leaves > leaves_in(self.size_bytes):
            return f"its {terms.leaves} leaves are over --max-size, {self.size_bytes} bytes"
        if terms.price < self.price_min:
            return f"its price of {usd(terms.price)} is under --min-price, {usd(self.price_min)}"
        if terms.escrow < (fees := _fees(terms, terms.rounds)):
            return f"it pays {usd(terms.escrow)}, and its fees could come to {usd(fees)}"
        if terms.collateral > self.collateral_max:
            return (
                f"its collateral of {usd(terms.collateral)} is over --max-collateral, "
                f"{usd(self.collateral_max)}"
            )
        pulses = terms.rounds * terms.round_length
        if self.duration_pulses is not None and pulses > self.duration_pulses:
            return f"its {pulses} Pulses are over --max-duration, {self.duration_pulses}"
        return None


def fee_money(terms: DealTerms) -> int:
    """The fees that a provider advances before it first collects."""
    return _fees(terms, min(terms.rounds, -(-COLLECT_MIN // terms.price)))


def parse_size(text: str) -> int:
    """Bytes, from text such as `4096`, `500MB` or `1.5 GiB`."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*([kmgt]i?|)b?", text.strip().lower())
    if not match:
        raise SionError(f"{text[:40]!r} is not a size; write it like 4096, 500MB or 2GiB")
    return int(Fraction(match[1]) * _UNIT_BYTES[match[2]])


def _fees(terms: DealTerms, rounds: int) -> int:
    """Of accepting, proving this many rounds, and then collecting or closing."""
    leaf = LEAF_BYTES + 16 + _HASH_BYTES_ENCODED * terms.leaves.bit_length()
    return 2 * _SMALL_FEE + rounds * fee_for(256 + terms.challenges * leaf)
