"""Tokens that reach one profile over HTTP. They lie in its folder, and so end with it.

Everything here blocks.
"""

import hmac
import re
import secrets
from pathlib import Path

from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.profiles.store import ProfileError, Profiles
from sion.store.documents import read_document, write_document
from sion.store.files import locked

TOKENS_VERSION = 1
TOKENS_MAX = 100
TOKEN_PREFIX = "sion_ch_"

_ID_DIGITS = 8
_DIGEST = Domain("profile token")
_TOKEN = re.compile(rf"{TOKEN_PREFIX}([a-z0-9_-]+)_[0-9a-f]{{64}}")


class Token(Struct, frozen=True):
    profile: str
    digest: str
    may_decide: bool
    made_seconds: float

    @property
    def id(self) -> str:
        return self.digest[:_ID_DIGITS]


class _Kept(Struct):
    tokens: list[Token]


def tokens_of(profile: str) -> list[Token]:
    """Oldest first. Those that came along in a copy of another profile's folder do not count."""
    path = _path(profile)
    kept = read_document(path, _Kept, TOKENS_VERSION)
    return [each for each in kept.tokens if each.profile == path.parent.name] if kept else []


def add_token(profile: str, may_decide: bool, now_seconds: float) -> tuple[Token, str]:
    """Only its digest is kept, so it can be shown only now."""
    name = Profiles().load(profile).name
    secret = f"{TOKEN_PREFIX}{name}_{secrets.token_hex(32)}"
    token = Token(name, _digest(secret), may_decide, now_seconds)
    with locked(_path(name).with_suffix(".lock")):
        if len(tokens := tokens_of(name)) >= TOKENS_MAX:
            raise SionError(f"a profile has at most {TOKENS_MAX} tokens; remove one first")
        write_document(_path(name), _Kept([*tokens, token]), TOKENS_VERSION)
    return token, secret


def remove_token(profile: str, identifier: str) -> None:
    name = Profiles().load(profile).name
    with locked(_path(name).with_suffix(".lock")):
        tokens = tokens_of(name)
        others = [each for each in tokens if each.id != identifier.strip().lower()]
        if others == tokens:
            # It may be the token itself, given in place of its id, so it is not repeated.
            raise SionError(
                f"{name} has no token with that id; `sion agent profile token list` gives the ids"
            )
        write_document(_path(name), _Kept(others), TOKENS_VERSION)


def find_token(secret: str) -> Token | None:
    if not (found := _TOKEN.fullmatch(secret)):
        return None
    try:
        tokens = tokens_of(found[1])
    except ProfileError:
        return None
    digest = _digest(secret)
    token = next((each for each in tokens if hmac.compare_digest(each.digest, digest)), None)
    return token if token and Profiles().find(token.profile) else None


def _digest(secret: str) -> str:
    return _DIGEST.digest(secret.encode()).hex()


def _path(profile: str) -> Path:
    return Profiles().folder_of(profile) / "tokens.json"
