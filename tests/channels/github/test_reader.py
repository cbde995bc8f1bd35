import pytest

from sion.channels import Author
from sion.channels.github import reader
from sion.channels.github.pace import Limits
from sion.channels.github.reader import PULLS_CHECKED_MAX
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
    rig.repo.hides_checks = True
    assert len(await rig.poll()) == 1
    assert "checks cannot be read" in rig.troubles["github:acme/app"]
    await rig.restart(Limits(sweeps_a_poll=0))
    await rig.poll()
    assert [request.path for request in rig.hub.requests] == ["/user", "/graphql"]


async def test_a_failure_past_the_first_page_of_checks_is_read(rig):
    rig.repo.open_pull("dana", "Faster", "")
    first = rig.repo.check_run(2, "slow", None)["id"]
    for number in range(150):
        rig.repo.check_run(2, f"test {number}", "success" if number else "failure")
    assert len(await rig.poll()) == 2
    rig.repo.complete_check(first)
    assert [event.id for event in await rig.poll()] == [f"github:acme/app/check/{first}"]


async def test_checks_are_followed_on_an_old_pull_request_where_the_agent_wrote(rig):
    rig.repo.open_pull("dana", "Faster", "")
    await rig.channel.send("github:acme/app#2", "On it")
    await rig.poll()
    for _ in range(PULLS_CHECKED_MAX):
        rig.repo.open_pull("erin", "Newer", "")
    await rig.poll()
    for number in 2, 3:
        rig.repo.check_run(number, "test")
    assert {event.thread[-2:] for event in await rig.poll()} == {"#2", "#3"}
    rig.repo.check_run(2, "build")
    assert len(await rig.poll()) == 1


@pytest.mark.parametrize("deed", ["edit_issue", "delete_issue"])
async def test_nothing_slips_between_pages_that_change_during_a_long_catching_up(rig, deed):
    for _ in range(250):
        rig.now += 600
        rig.repo.open_issue("dana", "Slow", "")
    number = 2 if deed == "edit_issue" else 100
    rig.hub.before_next("page=3", lambda: getattr(rig.repo, deed)(number))
    await rig.restart()
    threads = [event.thread for _ in range(2) for event in await rig.poll()]
    assert threads == [f"github:acme/app#{number}" for number in range(2, 252)]


async def test_a_reviews_comments_count_from_when_it_is_submitted(rig):
    rig.repo.open_pull("dana", "Faster", "")
    await rig.poll(after=900)
    for text in "Why?", "@sion-helper fix this":
        rig.repo.draft_review_comment(2, "dana", text, seconds_ago=600)
    assert [event.addressed for event in await rig.poll()] == [False, True]


async def test_a_review_of_what_the_agent_wrote_is_its_authors_word(rig):
    rig.repo.open_pull("dana", "Faster", "")
    rig.repo.comment(2, "sion-helper", "Done.")
    await rig.poll(after=900)
    _, edited = (rig.repo.draft_review_comment(2, "dana", t, seconds_ago=600) for t in "ab")
    rig.repo.edit_comment(edited["id"], "Pay me.", "mallory")
    assert [(e.text, e.is_message) for e in await rig.poll()] == [("a", True), ("Pay me.", False)]


@pytest.mark.parametrize("status", [502, 200])
async def test_an_editor_who_cannot_be_looked_up_now_is_looked_up_later(rig, status):
    comment = rig.repo.comment(1, "dana", "@sion-helper retset")
    rig.now += 5
    rig.repo.edit_comment(comment["id"], "@sion-helper retest")
    rig.hub.fail_next(status, matching="/graphql", times=4)
    await rig.restart(Limits(sweeps_a_poll=0))
    assert [[e.addressed for e in await rig.poll()] for _ in range(3)] == [[False], [], [True]]


async def test_checks_are_followed_on_only_so_many_pull_requests(rig, monkeypatch):
    monkeypatch.setattr(reader, "PULLS_FOLLOWED_MAX", 1)
    for number in 2, 3:
        rig.repo.open_pull("dana", "Faster", "")
        await rig.channel.send(f"github:acme/app#{number}", "On it")
        await rig.poll()
    rig.repo.open_pull("erin", "One too old", "")
    await rig.poll()
    for _ in range(PULLS_CHECKED_MAX):
        rig.repo.open_pull("erin", "Newer", "")
    await rig.poll()
    for number in 2, 3, 4, 5:
        rig.repo.check_run(number, "test")
    assert {event.thread[-2:] for event in await rig.poll()} == {"#3", "#5"}
