"""What a model is told of its skills before it reads one. It blocks."""

from collections.abc import Iterable, Mapping

from sion.agent.notes import flagged, note
from sion.search import Index
from sion.skills.skill import DESCRIPTION_LENGTH_MAX
from sion.skills.use.folders import Found
from sion.text import clipped, printable

CATALOGUE_BYTES_MAX = 12_000
FURTHER_BYTES_MAX = 2000
MATCHES_MAX = 10
TOPIC, FURTHER_TOPIC = "list of skills", "further skills"

# Scripts' conditions search these too, so they have few words.
_HEADING = note("your skills, each as its author sums it up; skill_read opens one")
_FURTHER_HEADING = note("more of your skills, which match the latest message")
_LEFT_OUT = "{} unlisted; skill_read takes keywords too"
_UNSHOWN = "(no summary)"


def catalogue(skills: Mapping[str, Found], task: str = "", latest: str = "") -> dict[str, str]:
    """By topic. If not all fit, the best matches for `task` come first, and those for the `latest`
    message follow apart, so that each message does not add a whole list to the prompt."""
    entries = _entries(skills)
    room = CATALOGUE_BYTES_MAX - len(f"{_HEADING}\n{note(_LEFT_OUT.format(len(entries)))}")
    if len(_fitting(entries, entries, room)) == len(entries):
        return {TOPIC: "\n".join([_HEADING, *entries.values()]) if entries else ""}
    for_task, for_latest = _ranked(entries, task, latest)
    # Or a tainted session could write skills until no other is listed.
    in_order = sorted(dict.fromkeys([*for_task, *entries]), key=lambda name: skills[name].is_marked)
    shown = _fitting(entries, in_order, room)
    left_out = note(_LEFT_OUT.format(len(entries) - len(shown)))
    topics = {TOPIC: "\n".join([_HEADING, *shown.values(), left_out])}
    unlisted = (name for name in for_latest[:MATCHES_MAX] if name not in shown)
    if further := _fitting(entries, unlisted, FURTHER_BYTES_MAX - len(_FURTHER_HEADING)):
        topics[FURTHER_TOPIC] = "\n".join([_FURTHER_HEADING, *further.values()])
    return topics


def best_matches(skills: Mapping[str, Found], words: str) -> list[str]:
    """Their lines of the catalogue."""
    entries = _entries(skills)
    return [entries[name] for name in _ranked(entries, words)[0][:MATCHES_MAX]]


def _entries(skills: Mapping[str, Found]) -> dict[str, str]:
    return {name: f"- {name}: {_summary(skills[name])}" for name in sorted(skills)}


def _summary(found: Found) -> str:
    """One line, so that it can start no entry."""
    text = printable(clipped(found.skill.description, DESCRIPTION_LENGTH_MAX))
    forges = any(flagged(each) != each for each in (text, found.skill.description))
    return _UNSHOWN if found.is_marked or forges else text[: DESCRIPTION_LENGTH_MAX + 1]


def _fitting(entries: Mapping[str, str], names: Iterable[str], room: int) -> dict[str, str]:
    shown = {}
    for name in names:
        if (room := room - len(entries[name].encode()) - 1) < 0:
            break
        shown[name] = entries[name]
    return shown


def _ranked(entries: Mapping[str, str], *queries: str) -> list[list[str]]:
    with Index() as index:
        index.add_many((name, f"{name.replace('-', ' ')} {text}") for name, text in entries.items())
        return [[hit.id for hit in index.search(query, None)] for query in queries]
