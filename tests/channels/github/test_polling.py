import pytest

from sion.channels.github.pace import Limits


async def test_many_watches_are_marked_and_found_idle_in_few_requests(rig):
    repos = await rig.watch(200)
    assert (len(rig.hub.requests), rig.cursors.keys() >= set(rig.watches)) == (1, True)
    await rig.restart(Limits(sweeps_a_poll=0))
    assert await rig.poll() == []
    assert [request.path for request in rig.hub.requests] == ["/user", "/graphql", "/graphql"]
    assert rig.hub.limits.graphql.spent == 4
    repos[150].open_issue("dana", "Slow", "")
    assert [event.watch for event in await rig.poll()] == ["github:acme/app-150"]
    assert len(rig.hub.requests) == 3


async def test_without_graphql_lively_repositories_are_read_most_and_for_free(rig):
    rig.hub.serves_graphql = False
    await rig.restart(Limits(blind_reads_a_poll=4, sweeps_a_poll=0))
    repos = await rig.watch(12)
    for repo in repos[-1], repos[0]:
        repo.open_issue("dana", "Slow", "")
    assert sum([len(await rig.poll()) for _ in range(30)]) == 2
    spent = rig.hub.limits.rest.spent
    await rig.poll()
    assert {"/repos/acme/app-0/issues", "/repos/acme/app-11/issues"} < {
        request.path for request in rig.hub.requests
    }
    assert (len(rig.hub.requests), rig.hub.limits.rest.spent) == (4, spent)


async def test_a_repository_in_trouble_delays_no_other(rig):
    slow, missing, forbidden, moved, sound = await rig.watch(5)
    await rig.restart(Limits(answer_seconds=0.5))
    slow.stall(graphql=True)
    missing.go_missing()
    forbidden.forbid()
    rig.hub.fail_next(301, matching=moved.name)
    for repo in slow, sound:
        repo.open_issue("dana", "Slow", "")
    rig.readings.clear()
    assert [event.watch for event in await rig.poll()] == rig.watches[4:]
    assert [watch for each in rig.readings for watch in each.cursors][-1] == rig.watches[0]
    for watch, cause in zip(rig.watches, ["no answer", "404", "403", "moved"], strict=False):
        assert cause in rig.troubles[watch]
    for repo in slow, missing, forbidden:
        repo.restore()
    await rig.restart()
    assert [event.watch for event in await rig.poll()] == rig.watches[:1]
    assert rig.troubles == {}


async def test_a_query_that_keeps_failing_is_not_waited_for(rig):
    heavy, sound = await rig.watch(2)
    rig.hub.fail_next(502, matching="/graphql")
    await rig.poll()
    sound.open_issue("dana", "Slow", "")
    heavy.stalls_graphql, rig.hub.query_seconds = True, 0.2
    assert len(await rig.poll()) == 1
    assert rig.hub.requests[-1].path == "/graphql"


async def test_with_graphqls_points_spent_by_another_the_lists_are_read(rig):
    rig.hub.limits.graphql.limit = 0
    for _ in range(2):
        rig.repo.comment(1, "dana", "Hello")
        assert len(await rig.poll()) == 1
    assert rig.hub.violations.pop() == "graphql points an hour"


async def test_without_graphql_many_watches_leave_room_to_read_checks(rig):
    rig.hub.serves_graphql = False
    repo, *_ = await rig.watch(180)
    for _ in range(2):
        await rig.poll()
    repo.open_pull("dana", "Faster", "")
    repo.check_run(1, "test")
    assert sum([len(await rig.poll()) for _ in range(4)]) == 2


async def test_sweeps_of_many_pull_requests_hold_up_no_request_and_miss_no_check(rig):
    repos = [rig.hub.repo(f"acme/app-{number}") for number in range(12)]
    for repo in repos:
        for _ in range(30):
            repo.open_pull("erin", "Old", "")
    rig.now += 60
    await rig.watch(len(repos))
    for repo in repos:
        repo.check_run(1, "test")
    found = 0
    for _ in range(8):
        found += len(await rig.poll())
        assert len(rig.hub.requests) < 100
    assert found == len(repos)


async def test_a_renamed_repository_is_still_read_and_answered(rig):
    rig.repo.rename("apex/product")
    rig.repo.comment(1, "dana", "@sion-helper look")
    assert [event.thread for event in await rig.poll()] == ["github:acme/app#1"]
    await rig.restart(Limits(sweeps_a_poll=0))
    await rig.channel.send("github:acme/app#1", "Done")
    assert (rig.hub.posted, rig.troubles) == ([("apex/product", 1, "Done")], {})
    for _ in range(2):
        await rig.poll()
    assert [request.path for request in rig.hub.requests] == ["/graphql"]


async def test_reads_leave_points_for_sending_and_go_on_after_the_hour(rig):
    rig.hub.limits.rest.limit = 20
    for repo in await rig.watch(30):
        repo.open_issue("dana", "Slow", "")
    first = len(await rig.poll())
    assert "rate limit" in rig.troubles["github"]
    await rig.channel.send("github:acme/app#1", "Done")
    rig.hub.limits.rest.limit = 5000
    later = [len(await rig.poll(after)) for after in (3600, 30)]
    assert (0 < first < 30, first + sum(later), rig.troubles) == (True, 30, {})


async def test_what_take_refuses_is_raised_and_read_again(rig):
    async def refuse(reading):
        raise OSError("full")

    rig.repo.comment(1, "dana", "Hello")
    with pytest.raises(OSError, match="full"):
        await rig.channel.poll(rig.watches, refuse, 30)
    assert len(await rig.poll()) == 1


async def test_a_newer_cursor_is_left_alone(rig):
    rig.cursors["github:acme/app"] = b"\x09new"
    await rig.restart()
    await rig.poll()
    await rig.poll()
    assert "upgrade sion" in rig.troubles["github:acme/app"]
    assert rig.cursors["github:acme/app"] == b"\x09new"
