"""Logging in to a server through a browser."""

from collections.abc import Awaitable, Callable, Sequence

from mcp.client.oauth import (
    AuthorizationRequiredError,
    BearerAuth,
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    StepContext,
    authorize_in_browser,
)

from sion.agent.mcp import oauth
from sion.agent.mcp.connection import Route
from sion.agent.mcp.http import Http
from sion.agent.mcp.link import Link
from sion.agent.mcp.servers import Server
from sion.agent.mcp.transport import Unavailable
from sion.agent.redaction import Redactor
from sion.errors import SionError
from sion.text import printable

BROWSER_SECONDS = 300


class _MoreScopes(OAuthSteps):
    def __init__(self, scopes: Sequence[str]) -> None:
        self._scopes = " ".join(scopes).split()

    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        suggested = await super().select_scopes(ctx, discovery)
        return list(dict.fromkeys([*suggested, *self._scopes]))


async def login(
    server: Server, scopes: Sequence[str], open_url: Callable[[str], Awaitable[None]]
) -> tuple[str, ...]:
    """Asks for `scopes` beside those that the server suggests, and returns the granted ones."""
    if server.url is None or server.bearer:
        has = f"sends the secret {server.bearer}" if server.bearer else "is a command"
        raise SionError(f"MCP server {server.name} {has}, so there is nothing to log in to")
    redact = Redactor()
    auth = oauth.stored_login(server, server.url, redact, _MoreScopes(scopes))
    try:
        challenge = await _challenge(server, server.url)
        await authorize_in_browser(auth, challenge, open_url=open_url, timeout=BROWSER_SECONDS)
        return (await auth.status()).scopes
    except (OAuthError, Unavailable) as error:
        cause = oauth.explain(server, error) if isinstance(error, OAuthError) else str(error)
        cause = printable(redact(cause))
        raise SionError(f"cannot log in to MCP server {server.name}: {cause}") from None


async def _challenge(server: Server, url: str) -> Challenge | None:
    """Where a server sends a stranger to log in. Some let one list their tools, and say nothing."""
    try:
        async with Link(Route(server, Http(url, BearerAuth("")))) as link:
            await link.tools()
    except Unavailable as error:
        if not isinstance(refusal := error.__cause__, AuthorizationRequiredError):
            raise
        return refusal.challenge
    return None
