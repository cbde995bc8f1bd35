"""The tools for atoms: recall, search, remember, forget and commit."""

from dataclasses import replace

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Output, Tool, object_schema
from sion.client.sentences.phrases import counted
from sion.memory import notes, record
from sion.memory.atoms import KINDS, Atom, Origin
from sion.memory.contents import Contents
from sion.memory.entries import ENTRY_KINDS
from sion.memory.proofs import Recalled
from sion.memory.tools import ANSWER_LENGTH_MAX, LINE_BYTES_MAX, TEXT, Changed, Desk, Given, answer
from sion.memory.wording import atom_line, entry_line, marked, recall_lines

RECALLED_MAX = 50


def atom_tools(desk: Desk) -> list[Tool]:
    memory = desk.memory

    async def recall(given: Given) -> Output:
        whole = await memory.recall(given["subject"], given.get("relation"))
        # Among an entry's saves is the text that a person has since changed or deleted.
        parts = [list(filter(_is_no_entry, part)) for part in (whole.committed, whole.uncommitted)]
        found, most = replace(whole, committed=parts[0], uncommitted=parts[1]), RECALLED_MAX
        while len(text := "\n".join(recall_lines(found, most))) > ANSWER_LENGTH_MAX and most > 1:
            most -= 1
        text += "\n(an entry's saves are left out; record_read has it)" * (found != whole)
        return marked(text, (e.atom.origin for part in parts for e in part[-most:] if e.atom))

    async def search(given: Given) -> Output:
        hits = await memory.search(given["words"])
        return answer((hit_line(hit.number, hit.atom), hit.atom.origin) for hit in hits)

    async def commit(_: Call) -> str:
        result = await memory.commit(desk.conversation.sender.wallet)
        if result and not result.ok:
            raise CallFailed(f"the ledger refused the commit: {result.outcome.reason}")
        size = (await memory.client.log(memory.log.id)).value.size
        outcome = "committed" if result else "nothing to commit"
        return f"{outcome}: the head has {counted(size, 'atom')}"

    return [
        desk.reading(
            "memory_recall",
            "The atoms on a subject. With a relation, the list is proved complete.",
            object_schema({"relation": TEXT}, subject=TEXT),
            recall,
        ),
        desk.reading("memory_search", "Search your memory.", object_schema(words=TEXT), search),
        desk.writing(
            "memory_remember",
            "Keep an atom. Later sessions start with your preferences, goals and procedures.",
            object_schema(
                kind={"type": "string", "enum": list(KINDS)},
                subject=TEXT,
                relation=TEXT,
                value=TEXT,
            ),
            _remember,
        ),
        desk.writing(
            "memory_forget",
            "Retract an atom.",
            object_schema(atom={"type": "integer"}, reason=TEXT),
            _forget,
            _forgotten,
        ),
        # Every call of it is identical, and a commit of what the head has is not sent.
        Tool(
            "memory_commit",
            "Commit to the ledger now, as a session's end does.",
            object_schema(),
            Effect.WRITE,
            commit,
            journaled=False,
        ),
    ]


def hit_line(number: int, atom: Atom) -> str:
    if saved := record.from_atom(number, atom):
        return entry_line(saved, LINE_BYTES_MAX)
    if len(line := atom_line(number, atom)) > LINE_BYTES_MAX:
        return f"{line[:LINE_BYTES_MAX]}… (cut; record_read {number} has it whole)"
    return line


def _is_no_entry(found: Recalled) -> bool:
    return found.atom is None or found.atom.kind not in ENTRY_KINDS


def _remember(contents: Contents, given: Given, origin: Origin) -> str:
    subject, relation = given["subject"].strip(), given["relation"].strip()
    atom = Atom(given["kind"], subject, relation, given["value"], origin)
    return f"atom {notes.remember(contents, atom)} kept"


def _forgotten(contents: Contents, given: Given) -> list[Changed]:
    found = contents.kept([int(given["atom"])])
    return [(f"atom {number}", [atom.origin]) for number, atom in found if atom.kind in KINDS]


def _forget(contents: Contents, given: Given, origin: Origin) -> str:
    retraction = notes.forget(contents, number := int(given["atom"]), given["reason"], origin)
    return f"atom {number} forgotten, by atom {retraction}"
