"""Slack's own SDK is the stand-in's second client."""

import asyncio

import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from tests.channels.hearing import until
from tests.channels.slack.server import APP_TOKEN, BOT, BOT_TOKEN, CHANNEL, DANA, TEAM


@pytest.fixture
def web(slack):
    client = AsyncWebClient(BOT_TOKEN, f"{slack.url}/api/")
    client.proxy = None
    return client


async def test_the_sdk_uses_the_web_api(rig, slack, web):
    assert (await web.auth_test())["user_id"] == BOT
    assert (await web.users_info(user=DANA))["user"]["profile"]["real_name"] == "Dana"
    ts = (await web.chat_postMessage(channel=CHANNEL, text="On"))["ts"]
    await web.chat_update(channel=CHANNEL, ts=ts, text="One")
    with pytest.raises(SlackApiError, match="msg_too_long"):
        await web.chat_update(channel=CHANNEL, ts=ts, text="x" * 4001)
    await web.reactions_add(channel=CHANNEL, timestamp=ts, name="eyes")
    asker = {"recipient_team_id": TEAM, "recipient_user_id": DANA}
    started = await web.chat_startStream(channel=CHANNEL, thread_ts=ts, markdown_text="T", **asker)
    await web.chat_appendStream(channel=CHANNEL, ts=started["ts"], markdown_text="wo")
    await web.chat_stopStream(channel=CHANNEL, ts=started["ts"])
    await web.files_upload_v2(channel=CHANNEL, filename="a.txt", content="alpha")

    pages = await web.conversations_history(channel=CHANNEL, limit=1)
    assert [page["messages"][0]["text"] async for page in pages] == ["", "One"]
    replies = await web.conversations_replies(channel=CHANNEL, ts=ts)
    assert [each["text"] for each in replies["messages"]] == ["One", "Two"]
    assert (await rig.posts())[-1].file == ("a.txt", b"alpha")
    assert slack.reactions[ts] == ["eyes"]


async def test_the_sdk_listens_over_socket_mode(slack, web):
    client, heard = SocketModeClient(APP_TOKEN, web_client=web), asyncio.Queue()
    client.proxy = None

    async def hear(client, request):
        await client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        heard.put_nowait((request.type, request.payload["event"]["text"]))

    client.socket_mode_request_listeners.append(hear)
    try:
        await client.connect()
        await until(lambda: slack.sockets)
        await slack.says(DANA, "Hello")
        assert await asyncio.wait_for(heard.get(), 30) == ("events_api", "Hello")
        await until(lambda: not slack.unacknowledged)
    finally:
        await client.close()
