"""The commands that a conversation takes, and telling one from a message."""

import re
from collections.abc import Container
from dataclasses import dataclass

from sion.text import clipped

# A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"([/!])([A-Za-z]{1,40})(?:@[\w.-]{1,64})?(?:\s+(.*))?", re.DOTALL)
_ALIASES = {"start": "help"}  # Telegram sends it when a person opens a chat

# What may follow each, and what it does.
_COMMANDS = {
    "new": ("", "begin a new session"),
    "stop": ("", "stop the run, once any call under way has ended"),
    "continue": ("", "go on after a stop, a limit or a failure"),
    "approve": ("[always [RULE]] [ID]", "run the call that waits"),
    "decline": ("[WHY]", "tell the model that it may not"),
    "show": ("", "show the last answer or request, also of a confidential session"),
    "retry": ("", "answer the last message again"),
    "undo": ("", "take back the last message and its answer, but no effect"),
    "compact": ("", "sum up the earlier messages, so that the model reads less"),
    "status": ("", "the agent, the model and this session"),
    "usage": ("", "what this session has cost, and what is left of the model budget"),
    "sessions": ("", "this conversation's sessions"),
    "resume": ("SESSION", "go back to one of them, by its number, id or title"),
    "title": ("[TITLE]", "show or set this session's title"),
    "model": ("[MODEL]", "show the profile's models, or choose one"),
    "whoami": ("", "who you are taken for, and what you may do"),
    "help": ("", "this list"),
}
_READING = ("status", "usage", "sessions", "whoami", "help")
_READING_WHEN_BARE = ("title", "model", "resume")


@dataclass(frozen=True)
class Command:
    name: str
    rest: str = ""

    @property
    def is_known(self) -> bool:
        """With no words after it that it would ignore. Whoever wants a stop may add some."""
        if self.name not in _COMMANDS:
            return False
        return not self.rest or bool(_COMMANDS[self.name][0]) or self.name in ("stop", "help")

    @property
    def is_immediate(self) -> bool:
        """It changes nothing that is stored, so it need not wait for a run to end."""
        if not self.is_known or self.name in ("stop", *_READING):
            return True
        return self.name in _READING_WHEN_BARE and not self.rest

    def hint(self, prefix: str) -> str:
        typed = clipped(f"{prefix}{self.name} {self.rest}", 40)
        return f"{typed} is no command, and was not sent; {prefix}help lists them"


def command_of(text: str) -> Command | None:
    """`/x`, `/x@bot`, or where a service keeps the slash for itself, `!x`."""
    if not (found := _COMMAND.fullmatch(text.strip().removeprefix("\ufeff"))):
        return None
    name = found[2].lower()
    command = Command(_ALIASES.get(name, name), found[3] or "")
    return command if found[1] == "/" or command.name in _COMMANDS else None


def summaries(prefix: str, but: Container[str] = ()) -> dict[str, str]:
    """By how each command is written."""
    return {
        f"{prefix}{name} {rest}".strip(): does
        for name, (rest, does) in _COMMANDS.items()
        if name not in but
    }
