"""Codes by which the operator lets in a stranger's direct chat. Everything here blocks."""

import math
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.profiles.store import Profile
from sion.store.documents import read_document, write_document
from sion.store.files import locked, sion_home

VALID_SECONDS = 3600
REPEAT_SECONDS = 600
PENDING_MAX = 3
WRONG_MAX = 5
LOCK_SECONDS = 3600

_VERSION = 1
_ALPHABET = "BCDFGHJKLMNPQRSTVWXZ23456789"  # no words can form, and none looks like another
_CODE = Domain("pairing code")


class Pairing(Struct, frozen=True):
    profile: str
    agent: str
    """Another agent under the profile's name takes over none of its chats."""
    channel: str
    chat: str
    person: str
    at_seconds: float
    """When it was asked for, or else approved."""

    def is_of(self, profile: Profile, channel: str) -> bool:
        return (self.profile, self.agent, self.channel) == (profile.name, profile.agent, channel)


class Pairings(Struct):
    pending: dict[str, Pairing] = {}
    """By the digest of the code."""
    approved: list[Pairing] = []
    wrong_approvals: int = 0
    locked_until_seconds: float = 0

    def chats_of(self, profile: Profile, channel: str) -> frozenset[str]:
        return frozenset(each.chat for each in self.approved if each.is_of(profile, channel))

    def has_code_for(self, asked: Pairing) -> bool:
        others = 0
        for each in self.pending.values():
            if _is_same_chat(each, asked):
                return asked.at_seconds - each.at_seconds >= REPEAT_SECONDS
            others += each.channel == asked.channel
        return others < PENDING_MAX


def read(now_seconds: float) -> Pairings:
    found = read_document(sion_home() / "channels" / "pairings.json", Pairings, _VERSION)
    found = found or Pairings()
    found.pending = {
        digest: each
        for digest, each in found.pending.items()
        if now_seconds - each.at_seconds < VALID_SECONDS
    }
    return found


def issue(asked: Pairing) -> str | None:
    """In place of the chat's earlier code. None past a limit."""
    with _changing(asked.at_seconds) as pairings:
        if not pairings.has_code_for(asked):
            return None
        code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(2))
        kept = {key: old for key, old in pairings.pending.items() if not _is_same_chat(old, asked)}
        pairings.pending = kept | {_digest(code): asked}
        return code


def approve(code: str, now_seconds: float) -> Pairing:
    with _changing(now_seconds) as pairings:
        if (left_seconds := pairings.locked_until_seconds - now_seconds) > 0:
            raise SionError(
                f"pairing is locked after {WRONG_MAX} wrong codes; try again in "
                f"{math.ceil(left_seconds / 60)} min, or give the bridge the chat with --allow"
            )
        if asked := pairings.pending.pop(_digest(code), None):
            kept = [each for each in pairings.approved if not _is_same_chat(each, asked)]
            pairings.approved = [*kept, replace(asked, at_seconds=now_seconds)]
            pairings.wrong_approvals = 0
            return asked
        pairings.wrong_approvals += 1
        if is_locked := pairings.wrong_approvals >= WRONG_MAX:
            pairings.wrong_approvals, pairings.locked_until_seconds = 0, now_seconds + LOCK_SECONDS
    sequel = (
        f"after {WRONG_MAX} wrong ones, pairing is locked for an hour"
        if is_locked
        else "one lasts an hour, and the person gets a new one by writing again"
    )
    raise SionError(f"no chat waits with that code; {sequel}")


def revoke(channel: str, chat: str, now_seconds: float) -> list[Pairing]:
    """For every profile, with any code that is pending."""

    def is_meant(each: Pairing) -> bool:
        return (each.channel, each.chat) == (channel, chat)

    with _changing(now_seconds) as pairings:
        if not (gone := list(filter(is_meant, (*pairings.approved, *pairings.pending.values())))):
            raise SionError(
                f"that chat is not paired on {channel}; `sion agent pairing list` shows which are"
            )
        pairings.approved = [each for each in pairings.approved if not is_meant(each)]
        pairings.pending = {key: old for key, old in pairings.pending.items() if not is_meant(old)}
        return gone


@contextmanager
def _changing(now_seconds: float) -> Iterator[Pairings]:
    folder = sion_home() / "channels"
    with locked(folder / "pairings.lock"):
        yield (pairings := read(now_seconds))
        write_document(folder / "pairings.json", pairings, _VERSION)


def _is_same_chat(one: Pairing, other: Pairing) -> bool:
    return (one.profile, one.channel, one.chat) == (other.profile, other.channel, other.chat)


def _digest(code: str) -> str:
    return _CODE.digest(re.sub("[^A-Z0-9]", "", code.upper()).encode()).hex()
