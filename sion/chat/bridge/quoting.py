"""Which of the words that come with a message are others', and so taint its session."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from sion.agent.messages import Message as Said
from sion.agent.messages import PersonMessage, Reply
from sion.channels.messages import Message
from sion.text import clipped

FRAME_LENGTH_MAX = 500
"""Of what a mail program writes around a quote, with a signature."""
EXCERPT_WORDS_MIN = 8
"""Anyone might have written fewer."""
RECALLED_LENGTH_MAX = 200
ANSWERS_MAX = 50

_WORD = re.compile(r"[^\W_]+")
_COLON = re.compile(r"(?<!\d)[:：]|[:：](?!\d)")
_PREFIXES = re.compile(r"\A(?:\s*[^\s:：]{1,12}\s?[:：])+")
_NAME = re.compile(r"\A.{1,80}?: ")
_MAIL_HEADERS = re.compile(r"\A(?:[-_]{4}.*\n\s{0,4})?(?:[^\n:：]{1,24}[:：].*\n){3,8}")


@dataclass(frozen=True)
class Earlier:
    """What a session holds already. Each text is as `_words_of` gives it."""

    subjects: frozenset[str] = frozenset()
    answers: tuple[tuple[str, str], ...] = ()
    """Each with its text as it was written. The latest comes first."""

    @classmethod
    def of(cls, messages: Sequence[Said]) -> Self:
        written = "\n".join(each.text for each in messages if isinstance(each, PersonMessage))
        subjects = re.findall(r"^(?:> )?Subject: (.*)", written, re.MULTILINE)
        subjects += written.split("\n", 1)[:1]  # a mail with only a subject is read as that
        answers = [x.text for x in reversed(messages) if isinstance(x, Reply) and x.text.strip()]
        return cls(
            frozenset(map(_topic_of, subjects)),
            tuple((_words_of(each), each) for each in answers[:ANSWERS_MAX]),
        )


def sorted_out(message: Message, earlier: Earlier) -> tuple[list[str], list[str]]:
    """What goes before its text as its author's, and what may be others' words.

    Nothing moves from a quote to the first: the agent's answer is recalled from the session.
    """
    own: list[str] = []
    others: list[str] = []
    subject = message.subject
    if subject not in ("", message.text) and _topic_of(subject) not in earlier.subjects:
        (own if _has_own_subject(message) else others).append(f"Subject: {subject}")
    if (place := _place_of_quoted(message.context, earlier)) is None:
        others += [message.context] * (not _is_nothing_but_a_signature(message.context))
    elif place:
        own.append(f"> {clipped(earlier.answers[place][1], RECALLED_LENGTH_MAX)}")
    return own, others


def _has_own_subject(message: Message) -> bool:
    """Anyone may have named a group's thread. An answer or a forward has a prefix such as `Re:`."""
    is_threads_name = bool(message.address.thread) and not message.is_direct
    return not (message.is_relayed or is_threads_name or _COLON.search(message.subject))


def _is_nothing_but_a_signature(context: str) -> bool:
    is_short = len(context) <= FRAME_LENGTH_MAX and "\n>" not in context
    return not context or (context.startswith("-- \n") and is_short and "\nFrom:" not in context)


def _place_of_quoted(context: str, earlier: Earlier) -> int | None:
    """Among the answers, if it is one of them or a part of one, and holds no other's message."""
    quotes = [words for words in map(_words_of, _unframed(context)) if words.strip()]
    for place, (answer, _) in enumerate(earlier.answers):
        for quote in quotes:
            if quote == answer or (quote.count(" ") > EXCERPT_WORDS_MIN and quote in answer):
                return place
    return None


def _unframed(context: str) -> Iterator[str]:
    """As each kind of service sets a quote off."""
    yield context
    yield _NAME.sub("", context)
    yield _MAIL_HEADERS.sub("", context)
    lines = context.split("\n")
    if sum(len(line) for line in lines if not line.startswith(">")) <= FRAME_LENGTH_MAX:
        yield "\n".join(line for line in lines if line.startswith(">"))


def _topic_of(subject: str) -> str:
    return _words_of(_PREFIXES.sub("", subject))


def _words_of(text: str) -> str:
    """What rendering and wrapping leave alone, with a space on both sides of each."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "
