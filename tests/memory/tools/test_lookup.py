import re

import pytest

from sion.agent.record import Duty
from sion.memory import corrections
from sion.memory.account import Member, change_account
from sion.memory.entries import Journal, Reverie
from tests.agent.rigs import call
from tests.memory.rigs import ANN
from tests.memory.sessions import add

DANA = Member("dana", ("github:dee",))


def look_up(about):
    return call("memory_lookup", about=about)


def names(answer):
    return [line.split()[0] for line in answer.splitlines()]


@pytest.fixture
def repo(hub):
    repo = hub.repo("acme/app")
    for number in range(1, 5):
        repo.open_issue("eve", f"Login {number}", "It\nfails")
    return repo


async def test_reveries_come_first_and_superseded_entries_not_at_all(sessions, memory):
    await add(
        memory,
        Journal(text="Deploys need a ticket."),
        Journal(text="Deploys need nothing.", superseded_by=0),
        Reverie(text="Ask before deploys.", section="ops", sources=()),
        Reverie(text="Never mind deploys.", section="ops", sources=(), deleted=True),
        Reverie(text="Be brief.", section="talk", sources=()),
    )
    found, none = await sessions.answers(look_up("deploys?"), look_up("walnuts"), task="Deploys.")
    assert names(found) == ["reverie-2", "journal-0"]
    assert none == "nothing is recorded about it"


async def test_a_person_is_never_read_live(sessions, memory, hub, repo):
    change_account(lambda account: account.with_member(DANA))
    said = {"origin": ANN, "message": "m", "place": "p"}
    await memory.change(lambda contents: corrections.keep(contents, DANA, "Less.", **said))
    await add(
        memory,
        Reverie(text="Be brief.", section="talk", sources=(0,)),
        Journal(text="Wants tests.", references=("dana", "acme/app#1")),
        Journal(text="Likes diffs.", nature="relational", references=("kim", "acme/app#1")),
    )
    await sessions.run(task="Mend acme/app#2 for dee.")
    member, other = await sessions.answers(look_up("Dee"), look_up("kim"))
    assert (names(member), names(other)) == (["reverie-1", "journal-2", "task-4"], ["journal-3"])
    assert (hub.requests, sessions.last.marks.outside) == ([], None)


async def test_an_issue_comes_back_current_beside_its_record(sessions, memory, hub, repo):
    await sessions.run(task="Mend acme/app#1.")
    await sessions.run(task="Mend acme/app#2.")
    assert hub.requests == []  # a turn's start reads nothing live
    repo.close(1)
    link = "https://github.com/Acme/App/issues/1"
    (answer,) = await sessions.answers(look_up(link), task=f"Again: {link}")
    assert names(answer) == ["task-0", "github:acme/app#1"]
    live = r"\(live at [\d :-]+ UTC; closed issue; by eve; 0 comments\): Login 1 \| It fails$"
    assert re.search(live, answer)
    assert sessions.last.marks.outside == "github:acme/app#1"


async def test_three_are_read_and_a_failure_is_in_the_answer(sessions, memory, hub, repo):
    repo.open_pull("eve", "Fix", None, 5)
    repo.close(5)
    repo.pulls[5]["merged"] = True
    carried = tuple(f"acme/app#{n}" for n in (5, 9, 1, 2, 3))
    await add(memory, Journal(text="Walnuts break it.", references=carried))
    found, odd = await sessions.answers(look_up("why walnuts"), look_up("acme/..#1"))
    _, merged, missing, issue, more = found.splitlines()
    assert "merged pull request" in merged
    assert missing.startswith("github:acme/app#9 could not be read live: GitHub answered 404")
    assert "open issue" in issue
    assert more.startswith("(2 more matched")
    assert "names no repository" in odd
    assert len(hub.requests) == 4


async def test_without_a_token_there_is_no_live_section(sessions, hub, repo, monkeypatch):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "PATH"):
        monkeypatch.setenv(name, "")
    assert await sessions.answers(look_up("acme/app#1")) == ["nothing is recorded about it"]


@pytest.mark.parametrize(("duty", "read"), [(Duty("work", "w1"), 1), (None, 2)])
async def test_unattended_it_reads_only_its_own_repositories(sessions, hub, repo, duty, read):
    for name in ("acme/named", "acme/secret"):
        hub.repo(name).open_issue("dana", "Plans", None)

    async def equip(_, equipment, __):
        equipment.attachments.append("github:acme/app#1")

    asked = look_up("acme/app#2 acme/named#1 acme/secret#1")
    unattended = {"task": "See acme/named#1.", "duty": duty, "equip": equip, "may_ask": False}
    (answer,) = await sessions.answers(asked, **unattended)
    assert answer.count("live at") == len(hub.requests) == read
    assert f"Not read live: {3 - read} artifact" in answer
