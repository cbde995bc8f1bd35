import asyncio
import secrets
import time
import urllib.request
import webbrowser

import pytest
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken

from sion.agent.mcp.servers import Servers
from sion.agent.tools import CallFailed
from sion.agent.vault import Vault
from tests.agent.mcp.rigs import conversation, serving
from tests.agent.mcp.stage import Stage, text
from tests.commands import invoke


class Authority:
    """The records behind the SDK's authorization server. A refresh token works once."""

    def reset(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.consents, self.refreshes = True, 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.consents:
            raise provider.AuthorizeError("access_denied")
        code = secrets.token_hex()
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **dict(params)
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, _client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, _client, code):
        return self._issue(self.codes.pop(code.code))

    async def load_refresh_token(self, _client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, _client, token, _scopes):
        self.refreshes += 1
        return self._issue(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        shared = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = provider.AccessToken(token=access, **shared)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **shared)
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=scope)


@pytest.fixture(scope="module")
def served():
    authority = Authority()

    def make_app(origin):
        return Stage().server.streamable_http_app(
            auth=AuthSettings(
                issuer_url=origin,
                resource_server_url=f"{origin}/mcp",
                required_scopes=["notes"],
                validate_token_resource=False,
                client_registration_options=ClientRegistrationOptions(enabled=True),
            ),
            auth_server_provider=authority,
            token_verifier=provider.ProviderTokenVerifier(authority),
        )

    with serving(make_app) as authority.url:
        yield authority


@pytest.fixture
def authority(served, monkeypatch):
    """With a browser whose person follows every redirect."""
    served.reset()
    served.opened = []

    def browse(url):
        served.opened.append(url)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()

    monkeypatch.setattr(webbrowser, "open", browse)
    return served


def test_a_login_is_kept_sealed_refreshed_and_asked_for_again(authority, sion_home):
    invoke("agent mcp add s --url", authority.url)
    refused = invoke("agent mcp review s", code=1).err
    assert refused.endswith("it wants a login; run `sion agent mcp login s`\n")
    printed = invoke("agent mcp login s --scope extra")
    assert printed.out == "logged in to MCP server s, with the scopes notes extra\n"
    invoke("agent mcp review s --accept")
    stored = b"".join(path.read_bytes() for path in sion_home.rglob("*") if path.is_file())
    assert not any(token.encode() in stored for token in (*authority.access, *authority.refresh))

    async def converse():
        async with conversation() as first, conversation() as second:
            authority.access.clear()
            await asyncio.gather(*(held.call("s_act") for held in (first, second, first)))
            assert authority.refreshes == 1
            echo = text(" ".join([*authority.access, *authority.refresh]))
            for held in (first, second):
                said = await held.call("s_act", result={"content": [echo]})
                assert said.text == "[secret access_token] [secret refresh_token]"
            authority.access.clear()
            authority.refresh.clear()
            with pytest.raises(CallFailed, match="run `sion agent mcp login s`"):
                await first.call("s_act")
            assert len(authority.opened) == 1
            await asyncio.to_thread(invoke, "agent mcp login s")
            await first.call("s_act")

    asyncio.run(converse())
    invoke("agent mcp remove s")
    assert Vault("oauth").names() == []


def test_a_login_that_is_denied_says_so(authority):
    authority.consents = False
    invoke("agent mcp add s --url", authority.url)
    assert "access_denied" in invoke("agent mcp login s", code=1).err


def test_a_server_without_oauth_has_no_login(stage):
    invoke("agent mcp add s --url", stage.url)
    assert "cannot log in to MCP server s: " in invoke("agent mcp login s", code=1).err


def test_a_stored_secret_is_a_bearer_token(authority):
    Vault("secret").put("TOKEN", "first-token\n")
    invoke("agent mcp add s --bearer TOKEN --url", authority.url)
    refused = invoke("agent mcp review s", code=1).err
    assert "`sion agent secret add TOKEN` replaces it" in refused
    assert "first-token" not in refused
    token = provider.AccessToken(token="first-token", client_id="c", scopes=["notes"])
    authority.access[token.token] = token
    invoke("agent mcp review s --accept")
    assert list(Servers().get("s").pins) == ["act", "look"]
    assert "nothing to log in to" in invoke("agent mcp login s", code=1).err
