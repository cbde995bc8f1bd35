"""What `sion node run` settles before the node starts."""

import os
import ssl
from collections.abc import Iterable
from pathlib import Path

from yarl import URL

from sion.addresses import host_port, is_loopback
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.governance import SignedDecision
from sion.ledger.storage import read_genesis, write_genesis
from sion.node.cluster.etcd_settings import check_access
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.identity import identities
from sion.node.cluster.settings import Settings
from sion.ops.operators import files
from sion.ops.operators.decisions import check_quorum, check_signatures
from sion.ops.operators.heads import fetch_genesis, known_validators
from sion.ops.operators.members import check_members, parse_id_start, parse_peer
from sion.ops.operators.records import Proposal
from sion.text import read_text

PASSWORD_VARIABLE = "SION_ETCD_PASSWORD"


async def find_genesis(
    folder: NodeFolder, file: Path | None, chain_id: bytes | None, follow: tuple[str, ...]
) -> Genesis:
    """The folder's own, the file's, or the followed nodes'. All that are given must agree."""
    stored = read_genesis(folder.path)
    genesis = files.read(file, Genesis) if file else stored
    if genesis is None:
        if not (follow and chain_id):
            raise SionError(
                f"{folder.path} has no chain yet; give --genesis FILE, or --follow URL with the "
                "chain's id as --chain"
            )
        genesis = await fetch_genesis(follow, chain_id)
    if stored and stored != genesis:
        raise SionError(
            f"{folder.path} has chain {stored.chain_id.hex()}, and {file} is the genesis of "
            f"{genesis.chain_id.hex()}; leave --genesis out, or use another --data-dir"
        )
    if chain_id not in (None, genesis.chain_id):
        raise SionError(
            f"{file or folder.path} has chain {genesis.chain_id.hex()}, not the pinned one; "
            "check --chain or SION_CHAIN"
        )
    return genesis


def prepare(folder: NodeFolder, genesis: Genesis, settings: Settings) -> None:
    """Refuses what cannot run, and only then ties the folder to the chain."""
    is_new = read_genesis(folder.path) is None
    validators = genesis.first_validators if is_new else known_validators(folder)[-1]
    held = identities(folder)
    if settings.etcd:
        check_access(settings.etcd, settings.etcd.urls)
        if genesis.manual_clock:
            raise SionError(
                "a chain with a manual clock can only be followed; give --follow URL, not --etcd"
            )
        if not held:
            raise SionError(
                f"{folder.path} has no validator's keys; check --data-dir, make them with "
                "`sion node init`, or leave --etcd out to follow the chain"
            )
        if is_new:
            check_members(genesis.validators)
    elif not settings.follow:
        if any(validators.position_of(each.keys.public) is not None for each in held):
            raise SionError(
                "this node's keys are a validator's; give --etcd URL,… for it to validate, or "
                "--follow URL for it only to read"
            )
        if not any(member.url for member in validators.members):
            raise SionError("the chain lists no node to take blocks from; give --follow URL")
    for start in settings.peers:
        if sum(member.id.hex().startswith(start) for member in validators.members) > 1:
            raise SionError(f"several validators' ids start with {start}; give --peer more digits")
    if is_new:
        write_genesis(folder.path, genesis)


def api_caution(folder: NodeFolder, settings: Settings) -> str | None:
    """No refusal, since a proxy may stand at the listed URL."""
    if settings.url or not settings.etcd:
        return None
    own = {identity.keys.public.encoded for identity in identities(folder)}
    scheme, (host, port) = "https" if settings.api_tls else "http", settings.api
    for member in known_validators(folder)[-1].members:
        if member.keys in own:
            listed = URL(member.url)
            is_hidden = is_loopback(host) and not is_loopback(listed.host or "")
            if is_hidden or (listed.scheme, listed.port) != (scheme, port):
                return (
                    f"the chain lists {member.url} for this validator, but it serves "
                    f"{scheme}://{host_port(host, port)}; check --api and --tls-cert, or behind a "
                    "proxy give --url"
                )
    return None


def read_restart(path: Path, folder: NodeFolder, genesis: Genesis) -> SignedDecision:
    signed = files.read(path, Proposal).signed
    if signed.decision.restart is None:
        raise SionError(f"{path} is no restart; `sion node decide` puts it in force")
    if signed.decision.chain_id != genesis.chain_id:
        raise SionError(f"{path} restarts another chain, {signed.decision.chain_id.hex()}")
    known = known_validators(folder) if read_genesis(folder.path) else [genesis.first_validators]
    # A node that is an epoch behind checks it once it has caught up.
    if (ended := signed.decision.validators.epoch - 1) < len(known):
        check_signatures(signed, known[ended], path)
        check_quorum(signed, known[ended])
    return signed


def peer_overrides(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    peers: dict[str, str] = {}
    for name, address in pairs:
        start = parse_id_start(name)
        if any(start.startswith(other) or other.startswith(start) for other in peers):
            raise SionError(f"--peer names validator {start} twice; give it one address")
        peers[start] = parse_peer(address)
    return peers


def etcd_password(user: str | None, file: Path | None) -> str | None:
    if file:
        password = read_text(file, "the file of etcd's password").strip()
    else:
        password = os.environ.get(PASSWORD_VARIABLE, "").strip() if user else ""
    if user and not password:
        raise SionError(
            f"etcd's user has no password; put it in {PASSWORD_VARIABLE}, or in a file that "
            "--etcd-password-file names"
        )
    return password or None


def api_tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if not (certificate or key):
        return None
    if not (certificate and key):
        raise SionError("the API needs --tls-cert and --tls-key together; give both")

    def no_passphrase() -> str:
        raise SionError(f"{key} has a passphrase; `openssl pkey` writes a copy without")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, no_passphrase)
    except ssl.SSLError:
        raise SionError(
            f"{certificate} and {key} are not a certificate and its key; give both in PEM"
        ) from None
    except OSError as error:
        raise SionError(f"cannot read {certificate} or {key}: {error.strerror}") from None
    return context
