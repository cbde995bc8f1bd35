"""A new chain: each operator's card, and the genesis that one of them assembles."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sion import api
from sion.addresses import host_port
from sion.client.wallets import UnknownName, Wallets
from sion.crypto.keys import PublicKeys, SigningKeys
from sion.errors import SionError
from sion.ledger.devnet import VALIDATOR_STAKE
from sion.ledger.fields import short
from sion.ledger.genesis import FundedAccount, Genesis
from sion.ledger.money import AMOUNT_MAX, format_usd
from sion.ledger.transactions import PROTOCOL_VERSION
from sion.ledger.validators import Validator
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.identity import create_identity, identities
from sion.node.cluster.settings import PEER_PORT
from sion.ops.operators import files
from sion.ops.operators.members import check_members, host_of, parse_peer, parse_url, peer_beside
from sion.ops.operators.records import Card
from sion.store.files import expanded, locked

ACCOUNTS_MAX = 10_000


@dataclass(frozen=True)
class Initialised:
    card: Card
    keys_are_new: bool


def card_path(folder: NodeFolder) -> Path:
    return folder.path / "card.json"


def initialise(
    folder: NodeFolder,
    url: str | None = None,
    peer: str | None = None,
    stake: int | None = None,
    *,
    rotate: bool = False,
) -> Initialised:
    """What is left out stays as the last card had it. At first, one address implies the other."""
    url, peer = url and parse_url(url), peer and parse_peer(peer)
    if last := _last_card(folder):
        url, peer, stake = url or last.url, peer or last.peer, stake or last.stake
    url = url or f"http://{host_port(host_of(peer) if peer else '127.0.0.1', api.DEFAULT_PORT)}"
    peer = peer or peer_beside(url, PEER_PORT)
    if peer == peer_beside(url, None):
        raise SionError(f"the API and the other validators cannot share {peer}; change one port")
    if rotate and not identities(folder):
        raise SionError(f"{folder.path} has no keys to rotate; check --data-dir")
    with locked(folder.keys / "lock"):
        held = identities(folder)
        is_new = rotate or not held
        identity = create_identity(folder) if is_new else held[-1]
        validator = identity.as_validator(stake or VALIDATOR_STAKE, url, peer)
        card = Card.signed(validator, identity.keys)
        files.replace(card_path(folder), card)
    return Initialised(card, is_new)


def _last_card(folder: NodeFolder) -> Validator | None:
    try:
        path = card_path(folder)
        return files.read(path, Card).validator if path.exists() else None
    except files.BadFile:
        return None  # making it again is the way to mend it


def wallet_keys(name: str) -> PublicKeys:
    """Those that the account begins with on any new chain, whatever it rotated to elsewhere."""
    wallet = Wallets().load(name)
    if not wallet.seeds:
        raise SionError(f"wallet {wallet.name} is keyless; make one with `sion keys new NAME`")
    return SigningKeys(wallet.seeds[0], wallet.policy).public


def account_keys(text: str) -> PublicKeys:
    """Of a wallet on this machine, or from a file that `sion node account` wrote."""
    path = expanded(text.strip())
    if path.is_file() and text in Wallets():
        raise SionError(f"{path} is both a wallet and a file here; rename the file")
    if path.is_file():
        return files.read(path, PublicKeys)
    try:
        return wallet_keys(text)
    except UnknownName:
        raise SionError(
            f"{text[:200]!a} is no wallet here and no file; `sion keys new NAME` makes a wallet, "
            "and on another machine `sion node account NAME` writes its public keys to a file"
        ) from None


def assemble(
    validators: Sequence[Validator],
    funds: Sequence[tuple[PublicKeys, int]],
    pulse_ms: int,
    time_ms: int,
) -> Genesis:
    check_members(validators)
    if not (supply := sum(amount for _, amount in funds)):
        raise SionError(
            "the chain would have no money, and none can be made later; add --fund WALLET=USD"
        )
    if supply > AMOUNT_MAX or len(funds) > ACCOUNTS_MAX:
        raise SionError(
            f"a genesis funds at most {ACCOUNTS_MAX} accounts with {format_usd(AMOUNT_MAX)} USD "
            "in all; fund less"
        )
    accounts: dict[bytes, FundedAccount] = {}
    for keys, amount in funds:
        if keys.digest in accounts:
            raise SionError(f"account {short(keys.digest)} is funded twice; give it one --fund")
        accounts[keys.digest] = FundedAccount(keys.encoded, amount)
    return Genesis(PROTOCOL_VERSION, time_ms, pulse_ms, tuple(validators), (*accounts.values(),))
