"""What makes a list of validators one that can run, and how people name them."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from yarl import URL

from sion.addresses import UrlRefused, host_port, http_url, is_loopback, parse_host_port
from sion.errors import SionError
from sion.ledger.fields import short
from sion.ledger.validators import (
    ADDRESS_BYTES_MAX,
    STAKE_MAX,
    VALIDATORS_MAX,
    Validator,
    ValidatorSet,
)
from sion.node.cluster.identity import is_certificate

_ID_START = re.compile(r"[0-9a-f]{4,64}")


def parse_url(text: str) -> str:
    """The normal form of the URL at which others reach a node's API."""
    try:
        url = http_url(text)
    except UrlRefused as error:
        raise SionError(f"{error}; write it like https://node.example.org:8730") from None
    if url.query_string or url.fragment:
        raise SionError("a node's URL has no ? or # in it; leave that part out")
    return _reachable(url.raw_host or "", str(url).rstrip("/"))


def parse_node_urls(texts: Iterable[str]) -> tuple[str, ...]:
    """Like --node, it takes HOST:PORT for a URL."""
    return tuple(parse_url(text if "://" in text else f"http://{text}") for text in texts)


def parse_peer(text: str) -> str:
    """The normal form of the HOST:PORT at which validators reach each other."""
    peer = parse_host_port(text)
    return _reachable(host_of(peer), peer)


def _reachable(host: str, address: str) -> str:
    if is_wildcard(host):
        raise SionError(f"nobody can connect to {host}; give the name or address that others use")
    if len(address) > ADDRESS_BYTES_MAX:
        raise SionError(f"an address has {ADDRESS_BYTES_MAX} characters at most; shorten it")
    return address


def is_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_unspecified
    return False


def host_of(peer: str) -> str:
    return peer.rpartition(":")[0].strip("[]")


def peer_beside(url: str, port: int | None) -> str:
    """The URL's host with this port, or else with its own."""
    return host_port(URL(url).raw_host or "", port or URL(url).port or 0)


def parse_stake(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,16}", text.strip()) and 1 <= int(text) <= STAKE_MAX):
        raise SionError(f"{text[:40]!a} is no stake; give a whole number from 1 to {STAKE_MAX}")
    return int(text)


def parse_id_start(text: str) -> str:
    if not _ID_START.fullmatch(start := text.strip().lower()):
        raise SionError(f"{text[:80]!a} is no validator's id; give its first 4 to 64 hex digits")
    return start


def position_named(members: Sequence[Validator], text: str) -> int:
    start = parse_id_start(text)
    found = [at for at, member in enumerate(members) if member.id.hex().startswith(start)]
    if len(found) > 1:
        raise SionError(f"{len(found)} validators' ids start with {start}; give more digits")
    if not found:
        known = ", ".join(short(member.id) for member in members)
        raise SionError(f"no validator's id starts with {start}; they are {known}")
    return found[0]


def check_members(members: Sequence[Validator]) -> None:
    """The ledger would take a list that fails this, and then its validators could not meet."""
    if not 1 <= len(members) <= VALIDATORS_MAX:
        raise SionError(f"a chain has 1 to {VALIDATORS_MAX} validators, not {len(members)}")
    for member in members:
        try:
            if (parse_url(member.url), parse_peer(member.peer)) != (member.url, member.peer):
                raise SionError("its addresses are not as `sion node init` writes them")
            if not is_certificate(member.certificate):
                raise SionError("its TLS certificate is unusable")
        except SionError as error:
            raise SionError(
                f"validator {short(member.id)} needs a new card from `sion node init`: {error}"
            ) from None
    for field, what, advice in (
        ("keys", "keys", "give each validator's card once"),
        ("certificate", "TLS certificate", "each must make its own with `sion node init`"),
        ("peer", "peer address", "have one run `sion node init --peer HOST:PORT` again"),
        ("url", "URL", "have one run `sion node init --url URL` again"),
    ):
        seen: dict[object, Validator] = {}
        for member in members:
            if first := seen.get(value := getattr(member, field)):
                raise SionError(
                    f"validators {short(first.id)} and {short(member.id)} have the same {what}; "
                    f"{advice}"
                )
            seen[value] = member


def cautions(validators: ValidatorSet, before: ValidatorSet | None = None) -> list[str]:
    members, spare = validators.members, validators.total_stake - validators.quorum
    found = []
    if needed := [short(member.id) for member in members if member.stake > spare]:
        who = "any one validator" if len(needed) == len(members) else " or ".join(needed)
        found.append(
            f"the chain stops while {who} is down; to go on without one, each needs under a third "
            "of the stake, which takes at least four"
        )
    local = [short(member.id) for member in members if is_loopback(host_of(member.peer))]
    if 0 < len(local) < len(members):
        found.append(f"other machines cannot reach {', '.join(local)}, listed on loopback")
    known = {member.keys for member in (before or validators).members}
    if sum(member.stake for member in members if member.keys in known) < validators.quorum:
        found.append("those who stay are no quorum, so the chain stops until those who come run")
    return found
