"""How hard a model is to think: a word, or a count of tokens. Each API takes one or the other."""

import re

from sion.errors import SionError

Effort = str | int | None

THINKING_TOKENS_MIN = 1024
_ANSWER_TOKENS_KEPT = 1024
_TOKENS = {
    "none": 0,
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 32_768,
    "max": 65_536,
}


def parse_effort(text: str) -> str | int:
    if text.lower() in _TOKENS:
        return text.lower()
    if re.fullmatch(r"[0-9]{1,7}", text):
        return int(text) or "none"
    raise SionError(
        f"{text[:40]!a} is no effort; after the # write {', '.join(_TOKENS)} or a count of tokens"
    )


def as_word(effort: str | int) -> str:
    """A count becomes one of the three words that every reasoning model takes."""
    if isinstance(effort, str):
        return effort
    return min(("low", "medium", "high"), key=lambda word: abs(_TOKENS[word] - effort))


def as_tokens(effort: str | int, answer_tokens: int) -> int:
    """Thinking stays within the limit on an answer, by which the bill reckons its worst case."""
    wanted = _TOKENS[effort] if isinstance(effort, str) else max(effort, THINKING_TOKENS_MIN)
    tokens = min(wanted, answer_tokens - _ANSWER_TOKENS_KEPT)
    return tokens if tokens >= THINKING_TOKENS_MIN else 0
