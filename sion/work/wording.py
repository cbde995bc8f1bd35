"""What a thread is told about work, what the model is told about a thread, and the limits on it."""

import re
from collections.abc import Container, Sequence
from itertools import filterfalse, islice

from sion.channels import service_of
from sion.errors import SionError
from sion.text import clipped

TITLE_WORDS_MAX = 12
TITLE_LENGTH_MAX = 160
QUESTION_WORDS_MAX = 60
CHOICES_MAX = 5
CHOICE_WORDS_MAX = 8
WORD_LENGTH_MEAN_MAX = 40

REVOKED = (
    "I've stopped work on this: the rules I work under no longer allow it. "
    "Ask again if you still need it."
)
FAILED = (
    "I can't go on with this for now. My operator can see why; write here to have me try again."
)

_PROMISE = "I'll write here when it's ready, or if I need a decision."
_MARKDOWN_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")
_LINK_OR_MENTION = re.compile(r"://|^\W*www\.|@\w|[<>]", re.IGNORECASE)
_MENTION = r"(?<![a-z0-9])(?P<at>@|&commat;|&#0*64;|&#x0*40;)(?=(?P<name>[\w/-]+|[&\\]))"
# Code notifies nobody, and must stay fit to copy.
_CODE = r"^```\w*\n.*?^```$|(?<![\\`])`[^`\n]+`(?!`)"
_PING = re.compile(_MENTION, re.IGNORECASE)
_PING_IN_MARKDOWN = re.compile(f"{_CODE}|{_MENTION}", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def title_of(*candidates: str | None) -> str:
    """From the first that has words left once its links and mentions are gone."""
    for text in filter(None, candidates):
        words = _MARKDOWN_LINK.sub(r"\1", text[: 10 * TITLE_LENGTH_MAX]).split()
        if kept := " ".join(islice(filterfalse(_LINK_OR_MENTION.search, words), TITLE_WORDS_MAX)):
            return clipped(kept, TITLE_LENGTH_MAX)
    return "A request"


def acknowledgement(title: str, rules: Sequence[str]) -> str:
    if not rules:
        return f"On it: {_sentence(title)} {_PROMISE}"
    under = f"rule{'s' * (len(rules) > 1)} {', '.join(rules)}"
    return (
        f"I'm taking this on under my operator's {under}: {_sentence(title)} {_PROMISE} "
        "Say stop to stop me."
    )


def stopped(title: str) -> str:
    return f"Stopped: {_sentence(title)}"


def quoted(name: str, text: str) -> str:
    """No line of the text can pass for anyone else's, or for the runtime's."""
    lines = text.strip().splitlines() or [""]
    return "\n".join((f"{clipped(name, 80)} wrote:", *(f"> {line}" for line in lines)))


def without_pings(text: str, allowed: Container[str], thread: str) -> str:
    """A space of no width keeps anyone else's name, or a team's, from notifying them."""

    def defused(found: re.Match[str]) -> str:
        return found[0] + "\u200b" * bool(found["at"] and found["name"].lower() not in allowed)

    if "@" not in text and "&" not in text:
        return text
    return (_PING_IN_MARKDOWN if service_of(thread) == "github" else _PING).sub(defused, text)


def checked_message(text: str, words_max: int) -> str:
    if cut(text, words_max) != text.strip():
        raise SionError(
            f"it has {len(text.split())} words and {len(text)} characters, and a message holds "
            f"{words_max} and {words_max * WORD_LENGTH_MEAN_MAX}; say it shorter"
        )
    return text.strip()


def cut(text: str, words_max: int) -> str:
    """With its line breaks kept."""
    whole = text.strip()
    start = whole[: words_max * WORD_LENGTH_MEAN_MAX]
    ends = [word.end() for word in re.finditer(r"\S+", start)][:words_max]
    kept = start[: ends[-1]] if ends else ""
    return kept + "…" * (kept != whole)


def checked_question(question: str, choices: Sequence[str], words_max: int) -> tuple[str, str]:
    """The question, and the message that asks it."""
    question = " ".join(question.split())
    if not question.endswith(("?", "？", "؟")) or re.search(r"[?؟]\s|？.", question):
        raise SionError("ask one question, and end it with its question mark")
    if len(question.split()) > QUESTION_WORDS_MAX:
        raise SionError(f"a question holds {QUESTION_WORDS_MAX} words; say it shorter")
    if len(choices) > CHOICES_MAX or any(
        not 1 <= len(choice.split()) <= CHOICE_WORDS_MAX for choice in choices
    ):
        raise SionError(
            f"give at most {CHOICES_MAX} choices, of 1 to {CHOICE_WORDS_MAX} words each"
        )
    offered = " / ".join(" ".join(choice.split()) for choice in choices)
    message = f"{question} ({offered})" if offered else question
    # The marks between choices are no words of the agent's.
    return question, checked_message(message, words_max + len(choices))


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."
