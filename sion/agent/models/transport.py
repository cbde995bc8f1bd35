"""Where a model's requests may go: to public addresses and loopback, and for `local:` anywhere."""

import asyncio
import ipaddress
import ssl
import urllib.request

import httpx2
from aiohttp.abc import AbstractResolver

from sion.addresses import Guard, PrivateAddress, UrlRefused, is_loopback, is_public
from sion.agent.models.providers import Endpoint
from sion.errors import SionError

CONNECT_SECONDS = 10
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)


def http_client(endpoint: Endpoint, resolver: AbstractResolver | None) -> httpx2.AsyncClient:
    """It follows no redirect, which would take the key and the conversation elsewhere."""
    host = endpoint.url.raw_host or ""
    local = endpoint.provider.is_local
    if not local and _address(host):
        _admit(endpoint, host)
    proxy = None if local or is_loopback(host) else _proxy(endpoint)
    # Certificates are slow to load, so plain HTTP gets a context that trusts none.
    verify = endpoint.url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport: httpx2.AsyncBaseTransport
    try:
        transport = httpx2.AsyncHTTPTransport(verify, proxy=proxy, limits=_LIMITS)
    except (ValueError, ImportError, OSError, httpx2.InvalidURL):
        raise SionError(
            f"{endpoint.name} cannot use the proxy or the certificates that the environment "
            "names; check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE"
        ) from None
    # A proxy looks names up itself, and a provider's own server is known by its certificate.
    if not (local or proxy or _address(host) or endpoint.is_providers_own):
        transport = _Guarded(transport, endpoint, resolver)
    return httpx2.AsyncClient(transport=transport, follow_redirects=False)


class _Guarded(httpx2.AsyncBaseTransport):
    """Connects to the very address that it checked, so a name cannot change in between."""

    def __init__(
        self,
        inner: httpx2.AsyncBaseTransport,
        endpoint: Endpoint,
        resolver: AbstractResolver | None,
    ) -> None:
        self._inner = inner
        self._endpoint = endpoint
        self._names = Guard(allow_private=True, resolver=resolver)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.raw_host.decode()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                found = await self._names.resolve(host)
        except (OSError, UrlRefused):
            found = []
        addresses = [_admit(self._endpoint, each["host"]) for each in found]
        failure: Exception = httpx2.ConnectError(f"{host} has no address")
        for address in dict.fromkeys(addresses):
            pinned = httpx2.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={"sni_hostname": host, **request.extensions},
            )
            try:
                return await self._inner.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                failure = error
        raise failure

    async def aclose(self) -> None:
        await self._inner.aclose()


def _admit(endpoint: Endpoint, address: str) -> str:
    if not (is_public(address) or is_loopback(address)):
        raise PrivateAddress(
            f"{endpoint.provider.url_variable} leads to {address}, a private address that only "
            "`local:` models may reach; set SION_LOCAL_MODEL_URL and use local:MODEL"
        )
    return address


def _proxy(endpoint: Endpoint) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(endpoint.url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(endpoint.url.raw_authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
