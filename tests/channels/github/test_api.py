import pytest

from sion.channels import ChannelError
from tests.github_server import github_server


@pytest.fixture
async def other():
    async with github_server() as hub:
        yield hub
    assert hub.requests == []


async def test_enterprise_is_read_under_its_own_paths(rig, monkeypatch):
    monkeypatch.setenv("SION_GITHUB_API", f"{rig.hub.url}/api/v3/")
    monkeypatch.setenv("SION_GITHUB_LOGIN", "Other")
    await rig.restart()
    for text in "@other look", "@sion-helper look":
        rig.repo.comment(1, "dana", text)
    assert [event.addressed for event in await rig.poll()] == [True, False]
    assert "/api/graphql" in [request.path for request in rig.hub.requests]
    pages = rig.channel.api.pages("/repos/acme/app/issues/comments", {"per_page": 1})
    assert len([comment async for comment in pages]) == 2


async def test_the_token_follows_no_link_to_another_origin(rig, other):
    rig.hub.fail_next(200, headers={"Link": f'<{other.url}/user>; rel="next"'})
    api = rig.channel.api
    with pytest.raises(ChannelError, match="next page is not at"):
        [answer async for answer in api.answers(api.url("/user"))]


async def test_the_token_follows_no_redirect_to_another_origin(rig, other):
    rig.hub.fail_next(301, times=2, headers={"Location": f"{other.url}/repositories/1"})
    with pytest.raises(ChannelError, match="301"):
        await rig.channel.api.get("/repos/acme/app/issues")


async def test_a_token_that_the_server_repeats_is_in_no_error(rig):
    rig.hub.fail_next(401, message=f"Bad credentials: {rig.hub.environment['GH_TOKEN']}")
    with pytest.raises(ChannelError, match=r"\(Bad credentials: …\); put a valid token"):
        await rig.channel.api.get("/user")


async def test_a_logs_end_is_read_without_the_token_and_from_no_other_private_port(rig, other):
    rig.repo.open_pull("dana", "Faster", "")
    job = rig.repo.check_run(2, "test", log="x" * 300_000 + "failed")["id"]
    path = f"/repos/acme/app/actions/jobs/{job}/logs"
    assert await rig.channel.api.download(path, 7) == b"xfailed"
    rig.hub.fail_next(302, headers={"Location": f"{other.url}/user"})
    with pytest.raises(ChannelError, match="not a public address"):
        await rig.channel.api.download(path, 7)


async def test_a_token_comes_from_the_github_cli_last(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("SION_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "GH_TOKEN", "GITHUB_TOKEN":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ChannelError, match="set GH_TOKEN"):
        await rig.restart()
    (program := tmp_path / "gh").write_text(f"#!/bin/sh\necho {rig.hub.environment['GH_TOKEN']}")
    program.chmod(0o700)
    await rig.restart()
    assert await rig.channel.api.login() == "sion-helper"
