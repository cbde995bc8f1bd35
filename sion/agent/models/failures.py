"""What a server's error means. Services share few codes, so its words are read too."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from sion.agent.models import Fault, ModelFailure
from sion.agent.models.providers import Endpoint
from sion.agent.redaction import Redactor
from sion.text import printable

WAIT_SECONDS_MAX = 86_400
_ERROR_CHARACTERS_READ = 20_000
_ERROR_CHARACTERS_SHOWN = 400

# For an error inside a stream, whose own status is 200.
_STATUS_BY_KIND = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "insufficient_quota": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_TURNED_AWAY = (429, 529)
_GATEWAY_TIMEOUTS = (504, 524)

_SPENT = (
    r"insufficient[_ ](quota|balance|credit|funds)|spend(ing)?[_ ]limit|billing_(error|hard)"
    r"|credit balance|usage limits|available credits|PerDay"
    r"|quota.{0,40}(spent|month)|month.{0,40}quota"
)
_TOO_LONG = (
    r"context[_ ](length|window|size|limit)|(prompt|input) is too long|request[_ ]too[_ ]large"
    r"|maximum prompt length|input token count|max_model_len|reduce the length|token limit"
)
_WRONG_KEY = r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect|valid) api[_ ]key"
_NO_MODEL = (
    r"model_not_found|model_decommissioned|(invalid|unknown|not a valid)[_ ]model"
    r"|model\b.{0,200}\b(not found|not exist)"
)
_WAIT = re.compile(r'(?:retryDelay": "|(?:try again|retry) in )(\d+(?:\.\d+)?)s', re.IGNORECASE)


class ServerError(Exception):
    """An error's body. Without a status, it came inside a stream."""

    def __init__(
        self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.in_stream = status is None
        self.headers = headers or {}
        self._whole = json.dumps(body, ensure_ascii=False)[:_ERROR_CHARACTERS_READ]
        error = _innermost(body)
        self.status = status or _status_of(error)
        if isinstance(error, dict):
            metadata = error.get("metadata")
            upstream = metadata.get("raw") if isinstance(metadata, dict) else None
            error = upstream or error.get("message") or error.get("detail") or error
        self.message = "" if error is None or "<html" in str(error).lower() else str(error)

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self._whole, re.IGNORECASE) is not None

    @property
    def too_long(self) -> bool:
        if self.status == 429:  # A limit for a minute is put in much the same words.
            return self.says("request too large")
        return self.status == 413 or self.says(_TOO_LONG)

    @property
    def wait_seconds(self) -> float:
        stated = _WAIT.search(self._whole)
        after = self.headers.get("retry-after", "")
        date = parsedate_tz(after)
        seconds = (
            _number(self.headers.get("retry-after-ms", "")) / 1000
            or _number(after)
            or (date and date[0] < 10_000 and mktime_tz(date) - time.time())
            or (stated and float(stated[1]))
        )
        return min(max(seconds or 0, 0), WAIT_SECONDS_MAX)


class Failures:
    """Words the failures of one model."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._redact = Redactor([(endpoint.provider.key_variable, endpoint.key or "")])
        self.address = str(endpoint.url.with_query(None))

    def quote(self, words: object) -> str:
        """A server's words, without the key, on one short line."""
        line = printable(" ".join(self._redact(str(words)).split()))
        return line[:_ERROR_CHARACTERS_SHOWN] + ("…" if line[_ERROR_CHARACTERS_SHOWN:] else "")

    def of(
        self, fault: Fault, cause: str, way_out: str, *, wait: float = 0, billed: bool = False
    ) -> ModelFailure:
        message = self._redact(f"{self._endpoint.name} {cause}; {way_out}")
        return ModelFailure(message, fault, wait_seconds=wait, may_be_billed=billed)

    def cut_short(self, how: str) -> ModelFailure:
        return self.of(Fault.BUSY, f"was cut short: {how}", "try again", billed=True)

    def no_model_server(self, how: str, *, billed: bool = False) -> ModelFailure:
        provider = self._endpoint.provider
        return self.of(
            Fault.DENIED,
            f"found no model API at {self.address}: {how}",
            f"check {provider.url_variable}, which looks like {provider.url}",
            billed=billed,
        )

    def of_error(self, error: ServerError, *, begun: bool = False) -> ModelFailure:
        """`begun`: the server had taken the request up."""
        status = "in its stream" if error.in_stream else f"HTTP {error.status}"
        said = f"{status}: {self.quote(error.message)}" if error.message else status
        if (meaning := self._meaning(error)) is None:
            moved = error.headers.get("location")
            return self.no_model_server(f"it redirects to {self.quote(moved)}" if moved else said)
        fault, cause, way_out = meaning
        lost = error.in_stream or error.status in _GATEWAY_TIMEOUTS
        billed = begun or (lost and fault is Fault.BUSY and error.status not in _TURNED_AWAY)
        return self.of(fault, f"{cause} ({said})", way_out, wait=error.wait_seconds, billed=billed)

    def _meaning(self, error: ServerError) -> tuple[Fault, str, str] | None:
        status, variable = error.status, self._endpoint.provider.key_variable
        # Gemini says this of its limits for a minute too.
        over_quota = error.says("exceeded your current quota") and not error.says("PerMinute")
        if status == 402 or (status < 500 and (over_quota or error.says(_SPENT))):
            return Fault.DENIED, "has a spent quota or no credit", "add credit or raise the limit"
        if status == 401 or (status == 400 and error.says(_WRONG_KEY)):
            way_out = f"set {variable}, or store it with `sion agent credential add {variable}`"
            return Fault.DENIED, "refused the key" if self._endpoint.key else "needs a key", way_out
        if status == 403:
            return Fault.DENIED, "denied access", f"check what {variable} is allowed to use"
        if error.too_long:
            return Fault.TOO_LONG, "has no room for the prompt", "shorten it, or use a larger model"
        if status == 429:
            return Fault.BUSY, "is rate limited", "try again later"
        if status in (408, 409, 498, 499) or (status >= 500 and status != 501):
            return Fault.BUSY, "is overloaded or failing", "try again later"
        if error.says(_NO_MODEL) or (status == 404 and error.says(r"model|no endpoints")):
            return Fault.DENIED, "is not a model that the server has", "check its name"
        if status < 400 or status in (404, 405, 501):
            return None
        return Fault.REJECTED, "refused the request", "check the model, its effort and its tools"


def _innermost(body: object) -> object:
    """Gemini wraps its error in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    return body.get("error") or body if isinstance(body, dict) else body


def _status_of(error: object) -> int:
    if isinstance(error, dict):
        for kind in (str(error.get("code")), str(error.get("type"))):
            if re.fullmatch(r"[45][0-9][0-9]", kind):
                return int(kind)
            if kind in _STATUS_BY_KIND:
                return _STATUS_BY_KIND[kind]
    return 500


def _number(text: str) -> float:
    try:
        return number if math.isfinite(number := float(text)) else 0
    except ValueError:
        return 0
