"""An answer as it is written: one completion, or the chunks of a stream."""

import secrets
import time
from collections.abc import Callable
from typing import Literal

from sion.agent.events import Event
from sion.agent.record import Status
from sion.chat.exchange import Follower, Outcome
from sion.server.openai.shapes import (
    ChatRequest,
    Choice,
    Chunk,
    ChunkChoice,
    Completion,
    Said,
    TokenUsage,
)
from sion.server.streams import EventStream

_OUT_OF_ROOM = (Status.OUT_OF_TURNS, Status.OUT_OF_BUDGET)


class Writer:
    """A stream cannot take text back, so what the model says between calls stays, as paragraphs."""

    def __init__(
        self,
        asked: ChatRequest,
        model: str,
        stream: EventStream | None,
        on_begin: Callable[[], None] = lambda: None,
    ) -> None:
        self._model, self._stream, self._on_begin = model, stream, on_begin
        self._wants_usage = bool(asked.stream_options and asked.stream_options.include_usage)
        self._created = int(time.time())
        self._session = secrets.token_hex(8)
        self._written: list[str] = []
        self._paragraph: list[str] = []
        self._has_paragraph_ended = True
        self.has_begun = False
        """Whether a run has reported anything."""

    @property
    def follower(self) -> Follower:
        return Follower(self._name, self._write if self._stream else None, self._on_event)

    def conclude(self, outcome: Outcome, files: str = "") -> str:
        """Writes what is still missing, and returns all that the client has been given."""
        self._name(outcome.session or self._session)
        said, written = outcome.said.strip(), "".join(self._paragraph)
        if written.strip() and said.startswith(written.strip()):
            self._has_paragraph_ended = False
            rest = said.removeprefix(written.strip())
            self._write(rest.removeprefix(written[len(written.rstrip()) :]))
        else:
            self._has_paragraph_ended = True
            self._write(said)
        self._has_paragraph_ended = True
        self._write(files)
        return "".join(self._written)

    def finish(self, outcome: Outcome) -> Completion:
        used = outcome.tokens_in, outcome.tokens_out
        usage = TokenUsage(*used, sum(used))
        reason: Literal["stop", "length"] = "length" if outcome.status in _OUT_OF_ROOM else "stop"
        if self._stream:
            self._send({} if self._written else {"role": "assistant", "content": ""}, reason)
            if self._wants_usage:
                self._stream.send(Chunk(*self._heading, [], usage))
            self._stream.send(b"[DONE]")
        said = Said("assistant", "".join(self._written))
        return Completion(*self._heading, [Choice(0, said, reason)], usage)

    @property
    def _heading(self) -> tuple[str, int, str]:
        return f"chatcmpl-{self._session}", self._created, self._model

    def _name(self, session: str) -> None:
        if not self._written:
            self._session = session

    def _on_event(self, _: Event) -> None:
        if not self.has_begun:
            self._on_begin()
        self.has_begun = self._has_paragraph_ended = True

    def _write(self, text: str) -> None:
        if self._has_paragraph_ended:
            if not (text := text.lstrip()):
                return
            self._paragraph, self._has_paragraph_ended = [], False
        gap = "\n\n" if self._written and not self._paragraph else ""
        if text:
            self._send(({} if self._written else {"role": "assistant"}) | {"content": gap + text})
            self._paragraph.append(text)
            self._written.append(gap + text)

    def _send(self, delta: dict[str, str], reason: str | None = None) -> None:
        if self._stream:
            self._stream.send(Chunk(*self._heading, [ChunkChoice(0, delta, reason)]))
