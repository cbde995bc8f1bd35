"""What running a block would have left behind, made from its entries and a later state."""

from dataclasses import dataclass
from functools import lru_cache

from sion._native.block import ACCOUNT_PREFIX_BYTES
from sion._native.merkle import hash_each
from sion.crypto.keys import KeyPolicy
from sion.ledger.auditing import Kept, check_block, issued_claim
from sion.ledger.bonds import PostBond
from sion.ledger.catalog import decode_events
from sion.ledger.claims import CLAIM, ClaimState, IssueClaim, receipt_terms
from sion.ledger.headers import BadProof, Header
from sion.ledger.operations import Pay, Register, Transfer
from sion.ledger.outcomes import INDEX_BITS, SUCCESS
from sion.ledger.refusals import Refusal
from sion.ledger.transactions import ChainDomains, Transaction
from sion.ledger.view import View

# Places in a body. Decoding each of millions of payments would take ten times as long.
_SENDER = slice(3, 35)
_VALID_UNTIL = slice(51, 59)
_KEYS_AT = 67
_KEYS_BYTES = {0: 1} | {policy.value: policy.keys_bytes for policy in KeyPolicy}

_ATOMS_CACHED = 1 << 16


@dataclass(frozen=True)
class IndexRecords:
    digests: bytes
    horizon: int
    accounts: bytes


class BlockReader:
    """`view` is of a state that comes after all the blocks."""

    def __init__(self, domains: ChainDomains, view: View) -> None:
        self._domains, self._view = domains, view
        self._terms = {policy.value: receipt_terms(policy) for policy in KeyPolicy}
        self._atom = lru_cache(_ATOMS_CACHED)(self._read_atom)

    def read(self, header: Header, entries: bytes) -> IndexRecords:
        """Raises BadProof unless the entries are the header's.

        No root covers a signer's policy. It is checked wherever it has an effect, or else the
        block would give another header to a node that takes it from this one and runs it.
        """
        digests, kept = check_block(header, entries, self._domains)
        by_digest, by_account, claims, claim_ids = [], [], [], []
        horizon, policies_fit = 0, True
        for position, (digest, each) in enumerate(
            zip(digests, kept, strict=True), header.height << INDEX_BITS
        ):
            code, policy, body, detail = each
            place = position.to_bytes(8)
            by_digest.append(digest + place)
            horizon = max(horizon, int.from_bytes(body[_VALID_UNTIL], "little"))
            if body[0] not in (Transfer.code, Pay.code):
                policies_fit &= self._needed_policy(each) in (None, policy)
                events = decode_events(detail) if code == SUCCESS else []
                named = dict.fromkeys(name for event in events for name in event.listed_under())
                by_account += [name[:ACCOUNT_PREFIX_BYTES] + place for name in named]
            elif code == SUCCESS:
                consents = body[1] | body[2] << 8
                payload = body[_KEYS_AT + _KEYS_BYTES[body[_KEYS_AT]] + 32 * consents :]
                sender = body[_SENDER]
                receiver = payload[32:64] if body[0] == Pay.code else payload[:32]
                by_account.append(sender[:ACCOUNT_PREFIX_BYTES] + place)
                if receiver != sender:
                    by_account.append(receiver[:ACCOUNT_PREFIX_BYTES] + place)
                if detail:  # the bytes of `receipt_claim`, whose subject has 64 digits
                    terms = sender, self._terms[policy], self._atom(payload[:32])
                    subject = receiver.hex().encode()
                    claims.append(b"".join((*terms, b"\x40\0", subject, b"\0", digest, payload)))
                    claim_ids.append(detail)
        if not policies_fit or hash_each(CLAIM.key, claims) != claim_ids:
            raise BadProof(f"a transaction of block {header.height} has the wrong key policy")
        return IndexRecords(b"".join(by_digest), horizon, b"".join(by_account))

    def _read_atom(self, identifier: bytes) -> bytes:
        agent = self._view.agent(identifier)
        return agent.charter.atom if agent else b""

    def _needed_policy(self, kept: Kept) -> KeyPolicy | None:
        """None if the transaction would have ended alike under either."""
        code, _, body, detail = kept
        if code == Refusal.BOND_NEEDS_DUAL_KEYS:
            return KeyPolicy.LATTICE
        if body[0] == PostBond.code:
            return KeyPolicy.DUAL
        if body[0] == IssueClaim.code and code == SUCCESS:
            claim = self._view.load(ClaimState, issued_claim(detail))
            return claim.issuer_policy if claim else None
        if body[0] == Register.code and code in (SUCCESS, Refusal.INSUFFICIENT_BALANCE):
            operation = Transaction.decode(body).operation
            return KeyPolicy.DUAL if isinstance(operation, Register) and operation.bond else None
        return None
