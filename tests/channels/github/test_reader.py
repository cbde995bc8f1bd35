import pytest

from sion.channels import Author
from tests.github_server import user


async def test_a_comment_comes_with_its_thread_and_old_or_own_words_never_do(rig):
    rig.repo.comment(1, "sion-helper", "On it")
    comment = rig.repo.comment(1, "Dana", "@sion-helper fix it")
    [event] = await rig.poll()
    assert (event.id, event.thread) == (
        f"github:acme/app/comment/{comment['id']}",
        "github:acme/app#1",
    )
    assert (event.author, event.addressed) == (Author("Dana", ("dana",)), True)
    assert (event.subject, event.opener.name) == ("Issue #1: Login fails", "erin")
    assert event.opening == "@sion-helper it gives 500"


async def test_bots_are_known_by_their_type(rig):
    for login, kind in [("lint[bot]", "Bot"), ("Tidy", "Bot"), ("lint", "User")]:
        rig.repo.comment(1, user(login) | {"type": kind}, "Done")
    authors = [(event.author.handles, event.author.is_bot) for event in await rig.poll()]
    assert authors == [(("lint[bot]",), True), (("tidy",), True), (("lint",), False)]
    assert not [request for request in rig.hub.requests if "/users" in request.path]


async def test_a_pull_request_in_the_issue_list_is_no_issue(rig):
    rig.repo.open_issue("dana", "Slow", "It takes 9 s", 4)
    rig.repo.open_pull("dana", "Faster", None, 5)
    texts = [event.text for event in await rig.poll()]
    assert texts == ["Issue #4: Slow: It takes 9 s", "Pull request #5: Faster"]
    assert await rig.poll() == []


async def test_no_page_is_skipped_nor_a_comment_in_the_cursors_second(rig):
    texts = [f"Note {number}" for number in range(100)] + ["@sion-helper look"]
    for text in texts:
        rig.repo.comment(1, "dana", text)
    rig.hub.fail_next(matching="page=2")
    assert await rig.poll() == []
    assert "500" in rig.troubles["github:acme/app"]
    assert [event.text for event in await rig.poll(after=0)] == texts
    rig.repo.comment(1, "dana", "One more")
    assert [event.text for event in await rig.poll()] == ["One more"]
    assert rig.troubles == {}


async def test_a_review_comment_that_leaves_its_pull_request_unchanged_is_read(rig):
    rig.now += 100
    rig.repo.open_pull("dana", "Faster", "")
    await rig.poll(after=0)
    rig.repo.review_comment(2, "dana", "Why?")
    assert [event.text for event in await rig.poll(after=1)] == ["Why?"]


@pytest.mark.parametrize(
    ("editor", "has_graphql", "taken"),
    [("dana", True, ["@sion-helper retest"]), ("mallory", True, []), ("dana", False, [])],
)
async def test_an_edit_addresses_the_agent_only_if_its_author_made_it(
    rig, editor, has_graphql, taken
):
    rig.hub.serves_graphql = has_graphql
    comments = [rig.repo.comment(1, "dana", text) for text in ("@sion-helper retset", "retest")]
    assert [event.addressed for event in await rig.poll()] == [True, False]
    for comment in comments:
        rig.repo.edit_comment(comment["id"], "@sion-helper retest", editor)
    assert [event.text for event in await rig.poll()] == taken


async def test_an_assignment_is_its_assigners(rig):
    rig.repo.assign(1, "mallory", "erin")
    rig.repo.assign(1, "dana")
    assert [(event.author.name, event.addressed) for event in await rig.poll()] == [("dana", True)]


async def test_a_reply_to_the_agent_is_addressed_and_answered_in_its_thread(rig):
    rig.repo.open_pull("dana", "Faster", "")
    top = rig.repo.review_comment(2, "dana", "Why?")["id"]
    for author in ("sion-helper", "dana", "erin"):
        rig.repo.review_comment(2, author, "Because", reply_to=top)
    _, *events = await rig.poll()
    assert [event.addressed for event in events] == [False, True, False]
    assert {event.reply_to for event in events} == {f"github:acme/app#2/review/{top}"}


async def test_each_failed_check_comes_from_its_app(rig):
    rig.repo.open_pull("dana", "Faster", "", fork="dana/app")
    rig.repo.check_run(2, "style", "success")
    await rig.poll()
    await rig.poll(after=7200)
    rig.repo.check_run(2, "test", title="2 failed")
    [event] = await rig.poll()
    assert event.author == Author("github-actions[bot]", ("github-actions[bot]",), True)
    assert event.text.startswith("Check test ended in failure on commit ")
    rig.repo.check_run(2, "build", "timed_out")
    assert [event.thread for event in await rig.poll(after=900)] == ["github:acme/app#2"]


async def test_forbidden_checks_are_a_trouble_and_hold_up_nothing(rig):
    rig.repo.open_pull("dana", "Faster", "")
    rig.hub.fail_next(403, matching="check-runs")
    assert len(await rig.poll()) == 1
    assert "checks cannot be read" in rig.troubles["github:acme/app"]
