"""What a model is told of its skills before it reads one. It blocks."""

from collections.abc import Mapping, Sequence

from sion.agent.notes import flagged, note
from sion.search import Index
from sion.skills.skill import DESCRIPTION_LENGTH_MAX
from sion.skills.use.folders import Found
from sion.text import clipped, printable

CATALOGUE_BYTES_MAX = 12_000
MATCHES_MAX = 10

# Scripts' conditions search these too, so they have few words.
_HEADING = note("your skills, each as its author sums it up; skill_read opens one")
_LEFT_OUT = "{} unlisted; skill_read takes keywords too"
_UNSHOWN = "(no summary)"


def catalogue(skills: Mapping[str, Found], said: Sequence[str] = ()) -> str:
    """If not all fit, those that best match each of `said` in turn come first."""
    if not skills:
        return ""
    entries = _entries(skills)
    room = CATALOGUE_BYTES_MAX - len(f"{_HEADING}\n{note(_LEFT_OUT.format(len(entries)))}")
    names = list(entries)
    if sum(len(entry.encode()) + 1 for entry in entries.values()) > room:
        names = list(dict.fromkeys([*_ranked(entries, said), *names]))
    shown = []
    for name in names:
        if (room := room - len(entries[name].encode()) - 1) < 0:
            break
        shown.append(entries[name])
    left_out = len(entries) - len(shown)
    return "\n".join([_HEADING, *shown, *[note(_LEFT_OUT.format(left_out))] * bool(left_out)])


def best_matches(skills: Mapping[str, Found], words: str) -> list[str]:
    """Their lines of the catalogue."""
    entries = _entries(skills)
    return [entries[name] for name in _ranked(entries, [words])[:MATCHES_MAX]]


def _entries(skills: Mapping[str, Found]) -> dict[str, str]:
    return {name: f"- {name}: {_summary(skills[name])}" for name in sorted(skills)}


def _summary(found: Found) -> str:
    """One line, so that it can start no entry."""
    text = printable(clipped(found.skill.description, DESCRIPTION_LENGTH_MAX))
    forges = any(flagged(each) != each for each in (text, found.skill.description))
    return _UNSHOWN if found.is_marked or forges else text[: DESCRIPTION_LENGTH_MAX + 1]


def _ranked(entries: Mapping[str, str], queries: Sequence[str]) -> list[str]:
    with Index() as index:
        index.add_many((name, f"{name.replace('-', ' ')} {text}") for name, text in entries.items())
        return [hit.id for query in queries for hit in index.search(query, None)]
