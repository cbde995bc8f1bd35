"""The JSON of operators' files. Ids are hex, and keys, certificates and signatures are base64.

An id or a digest that is there for reading must be that of the fields beside it.
"""

from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from sion import api
from sion.crypto.keys import PublicKeys
from sion.ledger.evidence import Evidence
from sion.ledger.genesis import FundedAccount, Genesis
from sion.ledger.governance import Decision, Restart, SignedDecision
from sion.ledger.headers import Certificate, Header
from sion.ledger.money import format_usd, parse_usd
from sion.ledger.validators import Validator, ValidatorSet
from sion.ops.operators.records import Card, Proposal

_Long = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]


class _Strict(Struct, forbid_unknown_fields=True):
    pass


def _check_id(written: str, actual: bytes, what: str) -> None:
    if written.strip().lower() != actual.hex():
        raise ValueError(f"its {what} is not that of its contents")


class _Member(_Strict):
    id: str
    stake: _Long
    url: str
    peer: str
    keys: bytes
    certificate: bytes

    @classmethod
    def of(cls, member: Validator) -> Self:
        return cls(
            member.id.hex(), member.stake, member.url, member.peer, member.keys, member.certificate
        )

    def read(self) -> Validator:
        fields = self.keys, self.stake, self.url.strip(), self.peer.strip(), self.certificate
        # Converting checks the bounds that a node will check when it decodes this.
        member = msgspec.convert(fields, Validator)
        _check_id(self.id, member.id, "validator's id")
        return member


class CardFile(_Strict):
    validator: _Member
    signature: bytes

    @classmethod
    def of(cls, card: Card) -> Self:
        return cls(_Member.of(card.validator), card.signature)

    def read(self) -> Card:
        card = Card(self.validator.read(), self.signature)
        if not card.is_genuine:
            raise ValueError("its signature does not hold; only `sion node init` can change a card")
        return card


class AccountFile(_Strict):
    id: str
    keys: bytes

    @classmethod
    def of(cls, keys: PublicKeys) -> Self:
        return cls(keys.digest.hex(), keys.encoded)

    def read(self) -> PublicKeys:
        keys = PublicKeys(self.keys)
        _check_id(self.id, keys.digest, "account's id")
        return keys


class _Funded(_Strict):
    id: str
    balance_usd: str
    keys: bytes

    @classmethod
    def of(cls, account: FundedAccount) -> Self:
        return cls(PublicKeys(account.keys).digest.hex(), format_usd(account.balance), account.keys)

    def read(self) -> FundedAccount:
        keys = AccountFile(self.id, self.keys).read()
        return FundedAccount(keys.encoded, parse_usd(self.balance_usd))


class GenesisFile(_Strict):
    chain: str
    protocol: _Long
    time_ms: _Long
    pulse_ms: _Long
    faucet: str | None
    manual_clock: bool
    validators: list[_Member]
    accounts: list[_Funded]

    @classmethod
    def of(cls, genesis: Genesis) -> Self:
        return cls(
            genesis.chain_id.hex(),
            genesis.version,
            genesis.time_ms,
            genesis.pulse_ms,
            genesis.faucet.hex() if genesis.faucet else None,
            genesis.manual_clock,
            list(map(_Member.of, genesis.validators)),
            list(map(_Funded.of, genesis.accounts)),
        )

    def read(self) -> Genesis:
        unchecked = Genesis(
            self.protocol,
            self.time_ms,
            self.pulse_ms,
            tuple(member.read() for member in self.validators),
            tuple(account.read() for account in self.accounts),
            None if self.faucet is None else bytes.fromhex(self.faucet),
            self.manual_clock,
        )
        genesis = Genesis.decode(unchecked.encode())
        _check_id(self.chain, genesis.chain_id, "chain id")
        return genesis


class _Restart(_Strict):
    height: _Long
    skipped: _Long
    header: bytes
    certificate: dict[_Long, bytes]

    def read(self) -> tuple[Restart, Certificate]:
        header = Header.decode(self.header)
        if header.height != self.height:
            raise ValueError("its restart's height is not that of its header")
        return Restart(header, self.skipped), Certificate(header, self.certificate)


class DecisionFile(_Strict):
    digest: str
    chain: str
    epoch: Annotated[int, Meta(ge=1, le=(1 << 63) - 1)]
    validators: list[_Member]
    restart: _Restart | None
    signatures: dict[_Long, bytes]

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        decision, restart = proposal.signed.decision, None
        if decision.restart and proposal.certificate:
            header, skipped = decision.restart.header, decision.restart.skipped
            signatures = proposal.certificate.signatures
            restart = _Restart(header.height, skipped, header.encode(), signatures)
        return cls(
            decision.digest.hex(),
            decision.chain_id.hex(),
            decision.validators.epoch,
            list(map(_Member.of, decision.validators.members)),
            restart,
            proposal.signed.signatures,
        )

    def read(self) -> Proposal:
        restart, certificate = self.restart.read() if self.restart else (None, None)
        validators = ValidatorSet(self.epoch, tuple(member.read() for member in self.validators))
        signed_bytes = msgspec.msgpack.encode(
            Decision(bytes.fromhex(self.chain), validators, restart)
        )
        # From here on, all that is shown of it comes from what a signature covers.
        decision = msgspec.msgpack.decode(signed_bytes, type=Decision)
        _check_id(self.digest, decision.digest, "digest")
        return Proposal(SignedDecision(decision, self.signatures), certificate)


class EvidenceFile(_Strict):
    """The fields of `api.EvidenceView`."""

    validator: str
    height: _Long
    keys: bytes
    headers: tuple[bytes, bytes]
    signatures: tuple[bytes, bytes]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(**msgspec.structs.asdict(api.EvidenceView.of(evidence)))

    def read(self) -> Evidence:
        validator, *rest = msgspec.structs.astuple(self)
        return api.EvidenceView(validator.strip().lower(), *rest).read()
