"""A server's questions to the person, put one field at a time."""

import math
import re
from collections.abc import Awaitable, Callable
from datetime import date, datetime
from typing import Annotated, Any, Literal

import msgspec
from mcp_types import ElicitRequestParams, ElicitRequestURLParams, ElicitResult
from msgspec import Meta, Struct

from sion.addresses import UrlRefused, http_url

FIELDS_MAX = 20
CHOICES_MAX = 100
TRIES_MAX = 3
URL_CHARACTERS_MAX = 1000
DECLINE = "/decline"

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "email": ("an e-mail address", re.compile(r"[^@\s]+@[^@\s]+").fullmatch),
    "uri": ("a URI", re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+").fullmatch),
    "date": ("a date such as 2030-01-31", lambda text: str(date.fromisoformat(text)) == text),
    "date-time": (
        "a time such as 2030-01-31T09:00:00Z",
        lambda text: re.match(r".{10}T..:..:..", text) and datetime.fromisoformat(text).tzinfo,
    ),
}

Quote = Callable[[str], str]


class NoAnswer(Exception):
    """The message says why, for the model."""

    def __init__(self, why: str, action: Literal["cancel", "decline"] = "cancel") -> None:
        super().__init__(why)
        self.action = action


class _Choice(Struct):
    const: str
    title: str = ""


class _Choices(Struct, rename="camel"):
    enum: list[str] = []
    enum_names: list[str] = []
    one_of: list[_Choice] = []
    any_of: list[_Choice] = []

    @property
    def titles(self) -> dict[str, str]:
        named = dict(zip(self.enum, self.enum_names, strict=False))
        titled = {each.const: each.title for each in (*self.one_of, *self.any_of)}
        return dict.fromkeys(self.enum, "") | named | titled


class _Field(_Choices, kw_only=True):
    type: Literal["string", "number", "integer", "boolean", "array"] = "string"
    title: str = ""
    description: str = ""
    default: str | int | float | bool | list[str] | None = None
    format: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf
    min_length: float = 0
    max_length: float = math.inf
    min_items: float = 0
    max_items: float = math.inf
    items: _Choices = msgspec.field(default_factory=_Choices)

    @property
    def choices(self) -> dict[str, str]:
        return self.items.titles if self.type == "array" else self.titles

    @property
    def wanted(self) -> str:
        choices = ", ".join(
            f"{value} ({title})" if title else value for value, title in self.choices.items()
        )
        if self.type == "boolean":
            return "yes or no"
        if self.type == "array":
            count = _range(self.min_items or -math.inf, self.max_items)
            return f"a list with commas{count}" + (f", out of {choices}" if choices else "")
        if self.type != "string":
            kind = "a whole number" if self.type == "integer" else "a number"
            return kind + _range(self.minimum, self.maximum)
        if choices:
            return f"one of {choices}"
        length = _range(self.min_length or -math.inf, self.max_length)
        return _FORMATS.get(self.format, ("text",))[0] + (length and f"{length} characters")

    def parse(self, text: str) -> Any:
        """Raises ValueError or KeyError."""
        value: Any
        if self.type == "boolean":
            return _YES_NO[text.lower()]
        if self.type == "array":
            items = (self._chosen(item.strip()) for item in text.split(",") if item.strip())
            value = list(dict.fromkeys(items))
            fits = self.min_items <= len(value) <= self.max_items
        elif self.type == "string":
            value = self._chosen(text)
            has_format = self.format not in _FORMATS or bool(_FORMATS[self.format][1](value))
            fits = has_format and self.min_length <= len(value) <= self.max_length
        else:
            value = int(text) if self.type == "integer" or text.isdecimal() else float(text)
            fits = abs(value) != math.inf and self.minimum <= value <= self.maximum
        if not fits:
            raise ValueError(text)
        return value

    def _chosen(self, text: str) -> str:
        if not self.choices or text in self.choices:
            return text
        spellings = {
            spelling.lower(): value
            for value, title in self.choices.items()
            for spelling in (title, value)
        }
        return spellings[text.lower()]


class _Form(Struct):
    properties: Annotated[dict[str, _Field], Meta(max_length=FIELDS_MAX)] = {}
    required: list[str] = []


class Interview:
    def __init__(
        self, server: str, quote: Quote, ask: Callable[[str], Awaitable[str | None]]
    ) -> None:
        self._asker = f"MCP server {server} asks"
        self._quote = quote
        self._ask = ask

    async def hold(self, request: ElicitRequestParams) -> ElicitResult:
        """Raises NoAnswer."""
        opening = f"{self._asker}: {question_of(request, self._quote)}"
        if isinstance(request, ElicitRequestURLParams):
            await self._confirm(f"{opening}\n{_about_link(request.url)}")
            return ElicitResult(action="accept")
        try:
            form = msgspec.convert(request.requested_schema, _Form)
        except msgspec.ValidationError:
            raise NoAnswer(f"its form is not one of up to {FIELDS_MAX} plain fields") from None
        if any(len(field.choices) > CHOICES_MAX for field in form.properties.values()):
            raise NoAnswer(f"a field has over {CHOICES_MAX} choices")
        if not form.properties:
            await self._confirm(f"{opening}\nDo you agree?")
        content = {}
        opening += f"\nYour answers go to that server, so give no password. {DECLINE} refuses."
        for name, field in form.properties.items():
            about = ": ".join(filter(None, (field.title or name, field.description)))
            question = f"{opening}\n{self._quote(about)}"
            value = await self._answer(question, field, required=name in form.required)
            if value is not None:
                content[name] = value
            opening = f"{self._asker} further:"
        return ElicitResult(action="accept", content=content)

    async def _confirm(self, question: str) -> None:
        if not await self._answer(question, _Field(type="boolean"), required=True):
            raise NoAnswer("the person declined", "decline")

    async def _answer(self, question: str, field: _Field, *, required: bool) -> Any:
        hint = wanted = self._quote(field.wanted)
        if field.default is not None:
            hint += f"; empty for {self._quote(msgspec.json.encode(field.default).decode())}"
        elif not required:
            hint += "; may be empty"
        question = f"{question} ({hint})"
        for _ in range(TRIES_MAX):
            if (answer := await self._ask(question)) is None:
                raise NoAnswer("the person cancelled")
            if (text := answer.strip()).lower() == DECLINE:
                raise NoAnswer("the person declined", "decline")
            try:
                if text:
                    return field.parse(text.encode(errors="replace").decode())
                if field.default is not None or not required:
                    return field.default
            except (ValueError, KeyError):
                pass
            question = f"{self._asker} again, since that was not {wanted}."
        raise NoAnswer(f"{TRIES_MAX} answers did not fit its form")


def question_of(request: ElicitRequestParams, quote: Quote) -> str:
    question = f'"{quote(request.message)}"'
    if isinstance(request, ElicitRequestURLParams):
        return f"{question} at {quote(request.url)}"
    return question


def _about_link(url: str) -> str:
    try:
        host = http_url(url).raw_host  # As punycode, which no look-alike letter survives.
    except UrlRefused:
        host = None
    if host is None or len(url) > URL_CHARACTERS_MAX:
        raise NoAnswer("its link is no plain http or https URL")
    return f"That is a page of {host}. If you trust it, open it yourself. Are you done there?"


def _range(least: float, most: float) -> str:
    bounds = (("at least", least), ("at most", most))
    return "".join(f", {word} {bound:.15g}" for word, bound in bounds if math.isfinite(bound))
