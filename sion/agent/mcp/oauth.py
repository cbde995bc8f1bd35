"""The SDK's OAuth client, with its tokens in the vault."""

import asyncio
import math
import re
import time
from functools import partial

import msgspec
from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    StoreKey,
    UserAuth,
)
from msgspec import Struct

from sion.agent.mcp.http import http_client
from sion.agent.mcp.servers import Server, Servers, tokens_entry
from sion.agent.redaction import Redactor
from sion.agent.vault import Vault
from sion.errors import SionError
from sion.store.files import check_version

_VERSION = 1
_TOKEN = re.compile(r'"(access_token|refresh_token|client_secret)":\s*("(?:[^"\\]|\\.)*")')


class _Entry(Struct):
    version: int = _VERSION
    values: dict[str, tuple[str, float | None]] = {}
    """By the SDK's keys, each with the time at which it expires."""


class _VaultStore:
    """Processes agree through it on which of them spends a refresh token.

    Every token passes through it before it is sent, so this is where `redact` learns them.
    """

    def __init__(self, server: Server, redact: Redactor) -> None:
        self._redact = redact
        self._name = tokens_entry(server.name)
        self._vault = Vault("oauth")
        self._servers = Servers()

    async def get(self, key: StoreKey) -> str | None:
        entry = await asyncio.to_thread(self._load)
        self._hide(value := entry.values.get(str(key), (None,))[0])
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        self._hide(value)
        return await asyncio.to_thread(self._swap, str(key), expected, value, ttl)

    def _hide(self, value: str | None) -> None:
        for kind, token in _TOKEN.findall(value or ""):
            self._redact.add(kind, msgspec.json.decode(token))

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self._servers.locked():
            entry = self._load()
            if entry.values.pop(key, (None,))[0] != expected:
                return False
            if value is not None:
                entry.values[key] = (value, None if ttl is None else time.time() + ttl)
            self._vault.put(self._name, msgspec.json.encode(entry).decode())
            return True

    def _load(self) -> _Entry:
        entry = msgspec.json.decode(self._vault.get(self._name) or "{}", type=_Entry)
        check_version(f"the login {self._name}", entry.version, _VERSION)
        now = time.time()
        return _Entry(values={k: v for k, v in entry.values.items() if (v[1] or math.inf) > now})


def stored_login(
    server: Server, url: str, redact: Redactor, steps: OAuthSteps | None = None
) -> UserAuth:
    """Sends and refreshes the stored tokens, if there are any. It never opens a browser."""
    app = OAuthApp(
        "sion",
        store=_VaultStore(server, redact),
        steps=steps,
        http_client_factory=partial(http_client, url),
    )
    return app.auth(url, user_id="local")


def explain(server: Server, error: OAuthError) -> str:
    if isinstance(error.__cause__, SionError):
        return str(error.__cause__)
    if server.bearer:
        return (
            f"the secret {server.bearer} did not admit us ({error}); "
            f"`sion agent secret add {server.bearer}` replaces it"
        )
    if isinstance(error, PreRegistrationRequiredError):
        return "it lets no new client register; get a token from it, and add it with --bearer"
    if isinstance(error, OAuthUnavailableError):
        return f"its authorization server is not answering ({error}); try again later"
    if not isinstance(error, AuthorizationRequiredError):
        return f"authorization failed ({error}); run {server.command_line('login')} to try again"
    if error.challenge and error.challenge.insufficient_scope:
        scopes = ", ".join(error.challenge.scopes)[:200]
        return f"it wants more scopes ({scopes}); run {server.command_line('login')} with --scope"
    return f"it wants a login; run {server.command_line('login')}"
