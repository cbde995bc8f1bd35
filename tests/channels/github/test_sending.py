import pytest

from sion.channels import SendFailed, Throttled
from sion.channels.github.pace import Limits

ISSUE = "github:acme/app#1"


@pytest.mark.parametrize("on_code", [False, True])
async def test_a_comment_whose_answer_was_lost_is_posted_once(rig, on_code):
    rig.repo.open_pull("dana", "Faster", "")
    top = rig.repo.review_comment(2, "dana", "Why?")["id"]
    address, since = f"github:acme/app#2/review/{top}" if on_code else ISSUE, rig.now
    rig.hub.lose_next_answer()
    for unsure_since in None, since:
        with pytest.raises(SendFailed) as failure:
            await rig.channel.send(address, "Done", unsure_since=unsure_since)
        assert failure.value.in_doubt
        rig.hub.fail_next(matching="GET /repos", times=unsure_since is None)
    await rig.restart()
    await rig.channel.send(address, "Done", unsure_since=since)
    assert rig.hub.posted == [("acme/app", 1 + on_code, "Done")]


async def test_the_same_words_from_earlier_or_from_another_do_not_count(rig):
    await rig.channel.send(ISSUE, "Done")
    rig.now += 60
    rig.repo.comment(1, "dana", "Done")
    await rig.channel.send(ISSUE, "Done", unsure_since=rig.now)
    assert len(rig.hub.posted) == 2


@pytest.mark.parametrize(
    ("status", "final", "in_doubt"), [(502, False, True), (410, True, False), (401, False, False)]
)
async def test_a_failure_says_what_may_follow(rig, status, final, in_doubt):
    rig.hub.fail_next(status)
    with pytest.raises(SendFailed) as failure:
        await rig.channel.send(ISSUE, "Done")
    assert (failure.value.final, failure.value.in_doubt) == (final, in_doubt)


async def test_writes_keep_their_gap_and_their_hour_across_a_restart(rig):
    for _ in range(3):
        await rig.restart(Limits(writes_an_hour=3))
        await rig.poll(after=0)
        await rig.channel.send(ISSUE, "Done")
    with pytest.raises(Throttled) as refusal:
        await rig.channel.send(ISSUE, "Done")
    rig.now += refusal.value.wait_seconds
    await rig.channel.send(ISSUE, "Done")
    assert (len(rig.hub.posted), refusal.value.wait_seconds > 3590) == (4, True)


async def test_messages_past_the_hours_limit_are_each_told_their_own_time(rig):
    await rig.restart(Limits(writes_an_hour=2))
    for _ in range(2):
        rig.now += 600
        await rig.channel.send(ISSUE, "Done")
    due = {}
    for _ in range(3):
        address = f"github:acme/app#{rig.repo.open_issue('dana', 'Slow', '')['number']}"
        with pytest.raises(Throttled) as refusal:
            await rig.channel.send(address, "Done")
        due[address] = rig.now + refusal.value.wait_seconds
    for address, seconds in due.items():
        rig.now = seconds
        await rig.channel.send(address, "Done")
    assert len(rig.hub.posted) == 5


async def test_nothing_is_asked_until_retry_after(rig):
    rig.hub.fail_next(403, headers={"retry-after": "120"})
    with pytest.raises(Throttled) as refusal:
        await rig.channel.send(ISSUE, "Done")
    await rig.poll()
    assert (refusal.value.wait_seconds, rig.hub.requests) == (120, [])
