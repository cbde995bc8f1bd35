"""Limits of memory that other tests do not go just past."""

import json
from types import SimpleNamespace

import pytest

from sion.memory import account, atoms, corrections, entries, handbook
from sion.memory.dream import answers
from tests.limits.edges import check_edge, file_of
from tests.memory.conftest import memory  # noqa: F401
from tests.server.rigs import AGENT, correct, reverie


def atom(subject="a", relation="b", value="c"):
    atoms.Atom("fact", subject, relation, value, AGENT).check()


def text_of(kind, **more):
    return kind.LENGTH_MAX, lambda n: kind(text="x" * n, **more).check()


def tagged(*tags):
    entries.Journal(text="x", tags=tags).check()


def joining(members=1, identities=0):
    others = account.Account(members=tuple(account.Member(f"m{n}") for n in range(members - 1)))
    others.with_member(account.Member("dana", tuple(f"cli:{n}" for n in range(identities))))


def dreamt(count):
    text = json.dumps({"reveries": [{"text": "a", "section": "b"}] * count})
    answers.answer_in(SimpleNamespace(cut_off=False, text=text), answers.Writing)


VALUES = {
    "dream": (answers.ITEMS_MAX, dreamt),
    "subject": (atoms.NAME_BYTES_MAX, lambda n: atom(subject="x" * n)),
    "relation": (atoms.NAME_BYTES_MAX, lambda n: atom(relation="x" * n)),
    "value": (atoms.VALUE_BYTES_MAX, lambda n: atom(value="x" * n)),
    "journal": text_of(entries.Journal),
    "task": text_of(entries.Task, session="5e55"),
    "todo": text_of(entries.Todo),
    "objective": text_of(entries.Objective),
    "reverie": (entries.Reverie.LENGTH_MAX, lambda n: reverie("x" * n).check()),
    "tags": (entries.NAMES_MAX, lambda n: tagged(*map(str, range(n)))),
    "tag": (entries.NAME_LENGTH_MAX, lambda n: tagged("x" * n)),
    "section": (entries.SECTION_PARTS_MAX, lambda n: entries.section_path("a/" * n)),
    "members": (account.MEMBERS_MAX, joining),
    "identities": (account.IDENTITIES_MAX, lambda n: joining(identities=n)),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_at_its_limit_is_taken_and_one_more_is_refused(name):
    limit, make = VALUES[name]
    check_edge(make, limit)


async def test_a_correction_is_cut(memory):  # noqa: F811
    number = await correct(memory, "x" * (corrections.LENGTH_MAX + 1))
    ((_, kept),) = await memory.read(lambda contents: list(contents.kept([number])))
    assert kept.value == "x" * corrections.LENGTH_MAX


def test_a_role_carries_only_so_many_pages_of_a_size():
    (roles := handbook.handbook_folder() / "roles").mkdir(parents=True)
    pages = [file_of(roles / f"{n}.md", 1, b"x") for n in range(handbook.PAGES_MAX + 1)]
    (roles / "a.md").write_text(" ".join(f"[page]({page.name})" for page in pages))
    role = handbook.role_of("a")
    assert (len(role.pages), len(role.faults)) == (1 + handbook.PAGES_MAX, 1)

    def read(size):
        file_of(pages[0], size, b"x")
        handbook.read_page("roles/0.md")

    check_edge(read, handbook.PAGE_BYTES_MAX)
