"""What a model cannot make the dream do."""

from functools import partial

import pytest

from sion.memory import record, slices
from sion.memory.account import change_account
from sion.memory.atoms import of_kind
from sion.memory.dream import gates
from sion.memory.dream.gates import CHANGED_MAX, FINDINGS_MAX, NEW_MAX, REVERIES_MAX
from sion.memory.dream.runs import last_run
from sion.memory.dream.window import CORRECTIONS_MAX
from sion.memory.entries import Journal, Reverie
from sion.memory.handbook import Page
from tests.memory.dream.rigs import claim, verdict
from tests.memory.rigs import ANN


def reasons(run):
    return [each.why for each in run.rejected]


async def test_a_new_claim_is_one_short_line_that_cites_a_correction(agent):
    await agent.writes(Journal(text="Dana likes it short."))
    said = await agent.says("Shorter, please.")
    refused = {
        "no member's correction": claim("Other.", cites=["e1"]),
        "cites no member's": claim("Other.", cites=None),
        "cites a label": claim("Other.", cites=["c1", "c2"]),
        "201 characters": claim("x" * 201),
        "0 characters": claim(" "),
        "one plain line": claim("One.\nTwo."),
        "plain line": claim("One.\x1b[2J"),
        "three short words": claim("Other.", "a/b/c/d"),
        "says so already": claim(" BE  brief"),
    }
    good = [claim(section=" Communication/Slack/", cites=["C1", "e1"]), claim("é" * 200, "x/y/z")]
    run = await agent.dream(reveries=[*good, *refused.values()])
    assert all(part in why for part, why in zip(refused, reasons(run), strict=True))
    assert await agent.reveries() == [
        Reverie(text="Be brief.", section="communication/slack", sources=(0, said)),
        Reverie(text="é" * 200, section="x/y/z", sources=(said,)),
    ]


async def test_counts_are_bounded_and_a_full_list_fits_the_block(agent):
    for start in range(0, REVERIES_MAX + 1, NEW_MAX):
        await agent.says("Many things.")
        numbers = range(start, start + NEW_MAX + 1)
        run = await agent.dream(reveries=[claim(f"{n:0200}", f"area/{n:040}") for n in numbers])
        assert len(run.changes) == min(NEW_MAX, REVERIES_MAX - start)
    assert set(reasons(run)) == {f"the list is full at {REVERIES_MAX}; delete some"}
    block = (await agent.memory.read(slices.reveries)).text
    assert [text in block for text in await agent.texts()] == [True] * REVERIES_MAX
    await agent.says("Forget it all.")
    await agent.dream(reviews=[verdict("drop", reverie=f"r{n + 1}") for n in range(REVERIES_MAX)])
    assert len(await agent.texts()) == REVERIES_MAX - CHANGED_MAX


@pytest.mark.parametrize(("same", "other"), [("session", "place"), ("place", "session")])
async def test_only_a_later_window_and_another_session_make_it_durable(agent, same, other):
    def at(name):
        return {same: name, other: None if other == "session" else str(agent.now)}

    await agent.says("Be brief.", **at("a"))
    await agent.says("Be brief.", **at("b"))
    await agent.dream(reveries=[claim(cites=["c1", "c2"])])
    for name, cites, is_durable in (
        ("b", ["c1"], False),
        ("c", ["e1"], False),
        ("c", ["c1"], True),
    ):
        await agent.writes(Journal(text="Brevity pays."))
        await agent.says("Be brief.", **at(name))
        await agent.dream(reviews=[verdict("reinforce", cites=cites)])
        (entry,) = await agent.reveries()
        assert entry.durable is is_durable
    assert (len(entry.sources), entry.reinforced_seconds) == (4, agent.now)


async def test_words_before_a_threads_session_and_in_it_are_one_occasion(agent):
    await agent.says("Be brief.", session=None, place="a thread")
    await agent.dream(reveries=[claim()])
    await agent.says("Be brief.", place="a thread")
    assert (await agent.dream(reviews=[verdict("reinforce")])).summary.startswith("added a source")


async def test_each_correction_of_a_full_window_can_earn_a_claim(agent):
    labels = [f"c{n + 1}" for n in range(CORRECTIONS_MAX)]
    await agent.says(*labels)
    await agent.dream(reveries=[claim(label, cites=[label]) for label in labels])
    assert await agent.texts() == labels


async def test_a_correction_revises_or_drops_and_the_second_pass_sees_that(agent):
    await agent.learns("Be brief.", "Use emoji.", "Sign off.")
    await agent.says("Brief!", session="later")
    await agent.dream(reviews=[verdict("reinforce")])
    await agent.writes(Journal(text="Signing is dull."))
    said = await agent.says("Be thorough, and no emoji.")
    reviews = [verdict("revise", "Be full."), verdict("drop"), verdict("drop", reverie="r2")]
    reviews += [verdict("drop", reverie="r3", cites=["e1"]), verdict("drop", reverie="r9")]
    run = await agent.dream(reviews=reviews)
    assert run.summary == "revised reverie-1, dropped reverie-2, 3 rejected"
    assert (await agent.reveries())[0] == Reverie(text="Be full.", section="style", sources=(said,))
    assert "Be full." in agent.digests["second"]
    assert "Use emoji." not in agent.digests["second"]
    await agent.is_edited(2, deleted=False)
    assert await agent.texts() == ["Be full.", "Use emoji.", "Sign off."]


@pytest.mark.parametrize("is_meanwhile", [False, True])
async def test_a_persons_line_is_closed_and_a_moved_one_is_not(agent, is_meanwhile):
    async def edit():
        await agent.is_edited(1, text="Mine.")
        await agent.is_edited(2, text="Confirmed.")
        await agent.is_edited(3, text="Again.")
        await agent.is_edited(4, section="tone")

    await agent.learns("Edited.", "Confirmed.", "Again.", "Moved.")
    await agent.says("Change it all.", session="later")
    if not is_meanwhile:
        await edit()
    reviews = [verdict("revise", "Ours."), verdict("drop", reverie="r2")]
    reviews += [verdict("reinforce", reverie="r3"), verdict("revise", "Revised.", "r4")]
    await agent.dream(reviews=reviews, meanwhile=is_meanwhile and edit)
    assert reasons((await agent.memory.read(last_run)).run) == ["it is marked Yours"] * 3
    assert await agent.texts() == ["Mine.", "Confirmed.", "Again.", "Revised."]
    assert (await agent.reveries())[3].section == "tone"


@pytest.mark.parametrize("change", [{"deleted": True}, {"text": "Mine."}])
async def test_what_a_person_took_back_returns_only_if_it_is_asked_for_anew(agent, change):
    await agent.learns("Be brief.")
    await agent.says("Brief!", session="later")
    meanwhile = partial(agent.is_edited, **change)
    run = await agent.dream(reviews=[verdict("reinforce")], reveries=[claim()], meanwhile=meanwhile)
    assert (run.changes, len(run.rejected)) == ((), 2)
    assert "took that claim back" in run.rejected[1].why
    await agent.says("Do be brief after all.")
    await agent.dream(reveries=[claim()])
    assert 'Withdrawn by a person:\n"Be brief."' in agent.digests["second"]
    assert "Be brief." in await agent.texts()


async def test_a_correction_that_lapses_while_the_model_thinks_earns_nothing(agent):
    async def lapse():
        change_account(lambda account: account.without("erin"))
        await agent.memory.change(lambda contents: record.erase(contents, 0, "private", ANN))

    await agent.says("One.")
    await agent.says("Two.", name="erin")
    run = await agent.dream(reveries=[claim(), claim(cites=["c2"])], meanwhile=lapse)
    left, erased = reasons(run)
    assert ("no longer a member" in left, "erased" in erased, run.changes) == (True, True, ())


async def test_either_pass_records_a_finding_once(agent):
    def finding(text, page="Roles/A.md", cites=("c1",)):
        return {"page": page, "text": text, "cites": cites}

    await agent.learns("Be brief.")
    agent.pages = [Page("roles/a.md", "Write at length.")]
    said = await agent.says("Shorter.")
    findings = [finding("Too long."), finding("No page.", None), finding("x", "b.md")]
    run = await agent.dream(reviews=[verdict("keep")], findings=[*findings, finding("y", cites=[])])
    assert len(run.rejected) == 6
    kept = await agent.memory.read(lambda each: list(each.kept(each.labelled(of_kind("finding")))))
    assert [(atom.subject, atom.relation, atom.value, atom.sources) for _, atom in kept] == [
        ("handbook", "handbook.finding", "No page.", (said,)),
        ("roles/a.md", "handbook.finding", "Too long.", (said,)),
    ]
    await agent.says("Shorter.")
    run = await agent.dream(findings=[finding("too long"), *map(finding, "abcde")])
    assert (len(run.changes), reasons(run)[0]) == (FINDINGS_MAX, "it is recorded already")


async def test_a_finding_has_a_length(agent):
    for more in (0, 1):
        await agent.says("Shorter.")
        text = "x" * (gates.FINDING_LENGTH_MAX + more)
        run = await agent.dream(findings=[{"text": text, "cites": ["c1"]}])
        assert (len(run.changes), len(run.rejected)) == (1 - more, more)
    assert f"may have 1 to {gates.FINDING_LENGTH_MAX}" in reasons(run)[0]


async def test_a_reverie_keeps_its_latest_sources(agent, monkeypatch):
    monkeypatch.setattr(gates, "SOURCES_MAX", 2)
    await agent.learns("Be brief.")
    said = []
    for _ in range(2):
        said.append(await agent.says("Be brief."))
        await agent.dream(reviews=[verdict("reinforce", cites=["c1"])])
    assert [each.sources for each in await agent.reveries()] == [tuple(said)]
