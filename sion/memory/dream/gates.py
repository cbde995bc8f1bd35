"""Which of a model's proposals may pass. Nothing here relies on the prompt having been obeyed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from sion.errors import SionError
from sion.memory import record
from sion.memory.atoms import Atom, Origin, folded
from sion.memory.contents import Contents, Kept
from sion.memory.corrections import CORRECTION
from sion.memory.dream.answers import Claim, Finding, Review, Verdict, Writing
from sion.memory.dream.runs import Rejection
from sion.memory.dream.window import CORRECTIONS_MAX, FINDING, Window, withdrawn
from sion.memory.entries import Reverie, section_path
from sion.memory.record import Saved
from sion.text import printable

REVERIES_MAX = 60
"""So many of the longest, in ASCII and with their sections, fit a turn's block."""
NEW_MAX = CHANGED_MAX = CORRECTIONS_MAX
"""So that each correction of a full window can have its effect."""
FINDINGS_MAX = 4
FINDING_LENGTH_MAX = 1000
SOURCES_MAX = 64
NO_PAGE = "handbook"


class _Refused(Exception):
    pass


class _Malformed(_Refused):
    """A slip, which the model may mend if it is told."""


class Plan:
    """A run's changes, judged against the log as `contents` has it, which may be after `window`."""

    def __init__(
        self,
        contents: Contents,
        window: Window,
        members: Collection[str],
        pages: Sequence[str],
        redact: Callable[[str], str],
        origin: Origin,
    ) -> None:
        self._contents, self._window, self._members = contents, window, members
        self._pages, self._redact, self._origin = pages, redact, origin
        self._before = {each.id: each for each in record.reveries(contents)}
        self._withdrawn = withdrawn(contents, window.start)
        self.held = {identifier: each.entry for identifier, each in self._before.items()}
        """As the first pass leaves them."""
        self._verbs: dict[int, str] = {}
        self._added: list[Reverie] = []
        self._findings: list[Atom] = []
        self.rejected: list[Rejection] = []
        self._slips: list[tuple[Rejection, set[str]]] = []
        self._heeded: set[str] = set()

    @property
    def costly_slip(self) -> Rejection | None:
        """One that is all that came of a correction."""
        unheeded = self._window.corrections.keys() - self._heeded
        costly = (
            slip
            for slip, cited in self._slips
            if cited & unheeded or (unheeded and not self._heeded)
        )
        return next(costly, None)

    def review(self, answer: Review) -> None:
        for verdict in answer.reviews:
            shown = self._window.reveries.get(_label(verdict.reverie))
            what = f"{verdict.verdict} {shown.name if shown else 'a reverie'}"
            with self._judging(what, verdict.cites if verdict.verdict != "keep" else ()):
                if shown is None:
                    raise _Malformed("it names no reverie that was shown")
                if verdict.verdict != "keep":
                    self._change(shown, verdict)
        for shown in self._window.reveries.values():
            entry = self.held.get(shown.id)
            is_flagged = shown.id in self._window.flagged
            if is_flagged and entry and entry.text == shown.entry.text and not entry.yours:
                self.held[shown.id] = replace(entry, reviewed_seconds=self._origin.at_seconds)
                self._verbs.setdefault(shown.id, "kept")
        self._report(answer.findings or ())

    def write(self, answer: Writing) -> None:
        for place, claim in enumerate(answer.reveries, 1):
            with self._judging(f"new reverie {place}", claim.cites):
                self._add(claim)
        self._report(answer.findings or ())

    def apply(self) -> Iterator[str]:
        """Appends each change, and names it."""
        contents, origin = self._contents, self._origin
        for identifier, verb in self._verbs.items():
            saved = record.save(contents, self._before[identifier], self.held[identifier], origin)
            yield f"{verb} {saved.name}"
        for entry in self._added:
            yield f"wrote {record.add(contents, entry, origin).name}"
        for finding in self._findings:
            yield f"recorded finding {contents.append(finding)}"

    def _change(self, shown: Saved[Reverie], verdict: Verdict) -> None:
        entry = self.held.get(shown.id)
        if shown.id in self._verbs:
            raise _Refused("it has had a verdict in this run")
        if entry is None:
            raise _Refused("a person deleted it meanwhile")
        if entry.yours:
            raise _Refused("it is marked Yours")
        cited = self._cited(verdict.cites)
        said = _corrections(cited)
        if verdict.verdict == "reinforce":
            verb, entry = self._reinforced(entry, said)
        elif not (said or shown.id in self._window.flagged):
            raise _Refused("it cites no member's correction, and no review is due")
        elif sum(verb in ("revised", "dropped") for verb in self._verbs.values()) >= CHANGED_MAX:
            raise _Refused(f"a run revises or drops at most {CHANGED_MAX}")
        elif verdict.verdict == "drop":
            verb, entry = "dropped", replace(entry, deleted=True)
        else:
            verb, text = "revised", self._claim(verdict.text or "", said)
            if said:  # a new claim, from one window's evidence
                sources = tuple(each.number for each in cited)
                entry = Reverie(
                    text=text, section=entry.section, position=entry.position, sources=sources
                )
            else:
                entry = replace(entry, text=text, reviewed_seconds=self._origin.at_seconds)
        self.held[shown.id], self._verbs[shown.id] = entry, verb

    def _reinforced(self, entry: Reverie, said: Sequence[Kept]) -> tuple[str, Reverie]:
        """`said` is of this window, and so later than all that it rests on."""
        if not said:
            raise _Refused("it cites no member's correction of this window")
        earlier = _corrections(list(self._contents.kept(entry.sources)))
        sources = (*entry.sources, *(each.number for each in said))
        entry = replace(entry, sources=sources[-SOURCES_MAX:])
        is_elsewhere = earlier and any(all(_are_apart(a, b) for a in earlier) for b in said)
        if not (entry.durable or is_elsewhere):
            return "added a source to", entry
        now = self._origin.at_seconds
        return "reinforced", replace(entry, durable=True, reinforced_seconds=now)

    def _add(self, claim: Claim) -> None:
        cited = self._cited(claim.cites)
        if not (said := _corrections(cited)):
            raise _Refused("it cites no member's correction of this window")
        text = self._claim(claim.text, said)
        try:
            section = section_path(self._redact(claim.section))
        except SionError:
            raise _Malformed("a section is up to three short words between slashes") from None
        if len(self._added) >= NEW_MAX:
            raise _Refused(f"a run writes at most {NEW_MAX}")
        if len(listed := self._listed()) >= REVERIES_MAX:
            raise _Refused(f"the list is full at {REVERIES_MAX}; delete some")
        last = max((each.position for each in listed if each.section == section), default=-1)
        sources = tuple(each.number for each in cited)
        self._added.append(Reverie(text=text, section=section, position=last + 1, sources=sources))

    def _report(self, findings: Sequence[Finding]) -> None:
        pages = {folded(name): name for name in self._pages}
        for finding in findings:
            with self._judging("a finding"):
                if not (page := pages.get(folded(finding.page)) if finding.page else NO_PAGE):
                    raise _Refused("it names no page that the agent carries")
                if not (sources := tuple(each.number for each in self._cited(finding.cites))):
                    raise _Refused("it cites nothing")
                text = self._line(" ".join(finding.text.split()), FINDING_LENGTH_MAX)
                known = [*self._findings, *(each.atom for each in self._window.findings)]
                if (page, _gist(text)) in {(each.subject, _gist(each.value)) for each in known}:
                    raise _Refused("it is recorded already")
                if len(self._findings) >= FINDINGS_MAX:
                    raise _Refused(f"a run records at most {FINDINGS_MAX}")
                self._findings.append(
                    Atom(FINDING, page, "handbook.finding", text, self._origin, sources=sources)
                )

    def _cited(self, labels: Sequence[str] | None) -> list[Kept]:
        shown = self._window.corrections | self._window.evidence
        if not (wanted := set(map(_label, labels or ()))) <= shown.keys():
            raise _Malformed("it cites a label that is no correction's or evidence's")
        cited = list(self._contents.kept(sorted(shown[label].number for label in wanted)))
        if len(cited) < len(wanted):
            raise _Refused("what it cites was erased meanwhile")
        if any(each.atom.subject not in self._members for each in _corrections(cited)):
            raise _Refused("it cites someone who is no longer a member")
        return cited

    def _claim(self, proposed: str, said: Sequence[Kept]) -> str:
        gist = _gist(text := self._line(proposed, Reverie.LENGTH_MAX))
        if any(_gist(each.text) == gist for each in self._listed()):
            raise _Refused("a reverie says so already")
        latest = max((each.number for each in said), default=-1)
        if any(_gist(old) == gist and since > latest for old, since in self._withdrawn.items()):
            raise _Refused("a person took that claim back, and nobody has asked for it since")
        return text

    def _line(self, proposed: str, length_max: int) -> str:
        text = " ".join(self._redact(proposed).split())
        if len(proposed.strip().splitlines()) > 1 or printable(text) != text:
            raise _Malformed("its text is not one plain line")
        if not 0 < len(text) <= length_max:
            raise _Malformed(f"its text has {len(text)} characters, and may have 1 to {length_max}")
        return text

    def _listed(self) -> list[Reverie]:
        return [each for each in (*self.held.values(), *self._added) if not each.deleted]

    @contextmanager
    def _judging(self, what: str, cites: Sequence[str] | None = ()) -> Iterator[None]:
        labels = set(map(_label, cites or ()))
        try:
            yield
        except _Refused as refusal:
            self.rejected.append(Rejection(what, str(refusal)))
            self._slips += [(self.rejected[-1], labels)] * isinstance(refusal, _Malformed)
        else:
            self._heeded |= labels


def _corrections(cited: Sequence[Kept]) -> list[Kept]:
    return [each for each in cited if each.atom.kind == CORRECTION]


def _are_apart(one: Kept, other: Kept) -> bool:
    """Words that came before their thread's session was made name none."""
    if one.atom.origin.session and other.atom.origin.session:
        return one.atom.origin.session != other.atom.origin.session
    return bool(one.atom.details["place"] != other.atom.details["place"])


def _label(text: str) -> str:
    return text.strip().lower()


def _gist(text: str) -> str:
    return folded(text).rstrip(".!。 ")
