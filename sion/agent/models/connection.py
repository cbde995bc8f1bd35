"""A request through the provider's official SDK, and the events that come back."""

import importlib
import ssl
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import httpx2
from aiohttp.abc import AbstractResolver

from sion.addresses import PrivateAddress
from sion.agent.models import Fault, ModelFailure
from sion.agent.models.failures import Failures, ServerError
from sion.agent.models.providers import TIMEOUT_VARIABLE, Endpoint
from sion.agent.models.transport import CONNECT_SECONDS, http_client

STREAM_BYTES_MAX = 128 << 20

_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class Connection:
    """Making one imports an SDK, so it blocks."""

    def __init__(
        self, endpoint: Endpoint, failures: Failures, resolver: AbstractResolver | None
    ) -> None:
        self._endpoint = endpoint
        self._failures = failures
        http = http_client(endpoint, resolver)
        is_anthropic = endpoint.api == "messages"
        # The two SDKs come from one generator, and are alike in all that is used here.
        self._sdk = sdk = importlib.import_module("anthropic" if is_anthropic else "openai")
        seconds = endpoint.timeout_seconds
        self._client = (sdk.AsyncAnthropic if is_anthropic else sdk.AsyncOpenAI)(
            api_key=endpoint.key or "none",
            base_url=str(endpoint.url.with_query(None)),
            default_query=dict(endpoint.url.query),
            timeout=httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS)),
            max_retries=0,
            http_client=http,
        )
        self._headers: dict[str, Any] = {}
        if not is_anthropic and endpoint.provider.name != "openai":
            # The SDK adds what the environment holds for OpenAI, which is not for other servers.
            added = self._client.default_headers
            self._headers = {n: sdk.Omit() for n in added if n.lower() not in _PLAIN_HEADERS}
            bearer = f"Bearer {endpoint.key}" if endpoint.key else sdk.Omit()
            self._headers["Authorization"] = bearer

    async def events(self, path: str, body: bytes) -> AsyncGenerator[Any]:
        """Raises ServerError or ModelFailure.

        `post` takes the body as it is, where the SDKs' typed methods would walk all of it on the
        event loop, and make an object of each event.
        """
        try:
            stream = await self._client.post(
                path,
                cast_to=object,
                content=body,
                options={"headers": self._headers},
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            async with stream:
                await self._check_kind(stream.response)
                async for event in stream:
                    if stream.response.num_bytes_downloaded > STREAM_BYTES_MAX:
                        raise self._failures.cut_short(f"it sent over {STREAM_BYTES_MAX} bytes")
                    yield event
        except (ValueError, RecursionError):
            raise self._failures.cut_short("it sent an event that is no JSON") from None
        except (self._sdk.APIError, httpx2.HTTPError, OSError, PrivateAddress) as error:
            raise self._translated(error) from None

    async def close(self) -> None:
        await self._client.close()

    async def _check_kind(self, response: httpx2.Response) -> None:
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind == "application/json":
            await response.aread()
            try:
                answer = response.json()
            except ValueError:
                return  # Some servers give a stream this type.
            if isinstance(answer, dict) and answer.get("error"):
                raise ServerError(answer)
            billed = isinstance(answer, dict) and "usage" in answer
            raise self._failures.no_model_server("it answers with no stream", billed=billed)
        if kind == "text/html":
            raise self._failures.no_model_server("it answers with a web page")

    def _translated(self, error: Any) -> ServerError | ModelFailure:
        causes = list(_causes(error))

        def first(*kinds: type[BaseException]) -> BaseException | None:
            return next((cause for cause in causes if isinstance(cause, kinds)), None)

        failures, variable = self._failures, self._endpoint.provider.url_variable
        if refused := first(PrivateAddress):
            return ModelFailure(f"{self._endpoint.name} was not asked: {refused}", Fault.DENIED)
        if isinstance(error, self._sdk.APIStatusError) and not error.response.is_success:
            return ServerError(error.body, error.status_code, error.response.headers)
        if getattr(error, "body", None):
            return ServerError(error.body)
        if first(*_NOT_SENT):
            untrusted = first(ssl.SSLCertVerificationError)
            why = failures.quote(untrusted or str(causes[-1]) or "it does not answer")
            return failures.of(
                Fault.DENIED if untrusted else Fault.BUSY,
                f"cannot be reached at {failures.address} ({why})",
                f"check that the server is running, the network and {variable}",
            )
        if first(httpx2.TimeoutException):
            silent = f"was silent for {self._endpoint.timeout_seconds:g} s"
            way_out = f"try again, or raise {TIMEOUT_VARIABLE}"
            return failures.of(Fault.BUSY, silent, way_out, billed=True)
        return failures.cut_short("the connection was lost")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Down to the system's own error, and not on to whatever the caller was handling."""
    while error is not None:
        yield error
        wrapped = error.args[0] if error.args and isinstance(error.args[0], Exception) else None
        error = error.__cause__ or wrapped
