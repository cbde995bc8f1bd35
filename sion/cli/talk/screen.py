"""Printing a talk. What a model or a tool wrote is escaped, and set off from sion's own lines."""

import re

import click

from sion.agent.events import Asked, Ended, Event, Said, Started, transcript_line
from sion.agent.messages import compact_json
from sion.agent.record import Waiting
from sion.text import printable

_SPEAKER = transcript_line(Said(""))
_TAB = 4


class Screen:
    def __init__(self) -> None:
        self._streamed: list[str] = []
        # White space waits for what follows it, so that a reply ends on its last word.
        self._held = ""
        self._column = 0

    def on_text(self, piece: str) -> None:
        text = self._held + piece if self._streamed else piece.lstrip()
        visible = text.rstrip()
        self._held = text[len(visible) :]
        if not visible:
            return
        shown = [] if self._streamed else [_SPEAKER]
        self._streamed.append(visible)
        for part in re.split(r"(\r?\n|\t)", visible):
            if part.endswith("\n"):
                shown.append("\n" + " " * len(_SPEAKER))
                self._column = 0
            else:
                part = " " * (_TAB - self._column % _TAB) if part == "\t" else part
                shown.append(printable(part))
                self._column += len(part)
        click.echo("".join(shown), nl=False)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Said) and "".join(self._streamed) == event.text.strip():
            self._end_stream("")
        elif not isinstance(event, Started | Asked | Ended):
            self.line(transcript_line(event))

    def line(self, text: str) -> None:
        """`text` must be safe to print."""
        self.void_stream()
        click.echo(text)

    def error(self, text: str) -> None:
        self.void_stream()
        click.echo(f"error: {printable(text)}", err=True)

    def void_stream(self) -> None:
        self._end_stream(" [cut short, and not kept]")

    def question(self, text: str) -> None:
        self.line("  ? " + "\n    ".join(_lines(text)))

    def request(self, waiting: Waiting) -> None:
        """The whole call, however long, and why it waits."""
        lines = [f"    {printable(waiting.call.tool)}"]
        for name, value in waiting.call.input.items():
            if isinstance(value, str) and "\n" in value:
                lines.append(f"      {printable(name)}:")
                lines += [f"        | {printable(line)}" for line in value.split("\n")]
            else:
                lines.append(f"      {printable(name)}: {printable(compact_json(value))}")
        heading = f"  ? request {waiting.request} waits for you, since {printable(waiting.why)}:"
        self.line("\n".join((heading, *lines)))

    def _end_stream(self, ending: str) -> None:
        if self._streamed:
            click.echo(ending)
        self._streamed, self._held, self._column = [], "", 0


def _lines(text: str) -> list[str]:
    return [printable(line) for line in re.split(r"\r?\n", text.strip())]
