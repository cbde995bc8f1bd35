import pytest

from sion.channels import rest
from sion.channels.adapters import Fatal
from sion.channels.inbox import Inbox
from sion.channels.slack import sockets
from sion.errors import SionError
from tests.channels.hearing import texts, until
from tests.channels.slack.server import APP_TOKEN, BOT_TOKEN, DANA, OTHER


async def test_an_event_is_acknowledged_only_once_it_is_stored(agent, slack, monkeypatch):
    def full(*_):
        raise SionError("the disk is full")

    with monkeypatch.context() as patched:
        patched.setattr(Inbox, "add", full)
        event = await slack.says(DANA, "Keep this")
        await until(lambda: slack.log[1:])
        assert list(slack.unacknowledged.values()) == [event]
    assert texts(await agent.heard()) == ["Keep this"]


async def test_the_next_socket_is_open_before_the_last_one_closes(agent, slack, monkeypatch):
    monkeypatch.setattr(sockets, "LINGER_SECONDS", 600)
    [old] = slack.sockets
    for reason in ("warning", "refresh_requested"):
        await old.send_json({"type": "disconnect", "reason": reason})
    await until(lambda: len(slack.sockets) == 2)
    # No history is read of that chat, so only the old socket can give this.
    await slack.push(slack.keep(DANA, "On the old one", OTHER), socket=old)
    await agent.hear("On the old one")
    await until(lambda: not slack.unacknowledged)
    await old.close()
    await slack.says(DANA, "On the new one", OTHER)
    await agent.hear("On the new one")
    assert [step for step, _ in slack.log] == ["opened", "opened", "closed"]
    assert agent.troubles == []


async def test_a_replaced_socket_that_slack_leaves_open_is_closed(agent, slack, monkeypatch):
    monkeypatch.setattr(sockets, "LINGER_SECONDS", 0.05)
    [old] = slack.sockets
    await old.send_json({"type": "disconnect", "reason": "warning"})
    await until(lambda: slack.sockets and old not in slack.sockets)
    assert await agent.heard() == []


async def test_a_socket_that_answers_no_ping_is_replaced(agent, slack, monkeypatch):
    opening = rest.Rest.socket.__wrapped__
    monkeypatch.setitem(opening.__kwdefaults__, "heartbeat_seconds", 0.05)
    slack.is_deaf = True
    await agent.start()
    slack.keep(DANA, "Only in history")
    assert await agent.hear("Only in history") == []


async def test_socket_mode_turned_off_stops_it(agent, slack):
    for socket in slack.sockets:
        await socket.send_json({"type": "disconnect", "reason": "link_disabled"})
    with pytest.raises(Fatal, match="Socket Mode is off"):
        await agent.heard()


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("SLACK_APP_TOKEN", "xapp-wrong", r"refused SLACK_APP_TOKEN \(invalid_auth\); set"),
        ("SLACK_BOT_TOKEN", "xoxb-wrong", r"refused SLACK_BOT_TOKEN \(invalid_auth\); set"),
        ("SLACK_BOT_TOKEN", APP_TOKEN, "does not start with xoxb-"),
        ("SLACK_APP_TOKEN", BOT_TOKEN, "does not start with xapp-"),
        ("SLACK_API_BASE", "slack", "must be an https URL"),
    ],
)
async def test_a_wrong_setting_is_named(agent, monkeypatch, variable, value, said):
    monkeypatch.setenv(variable, value)
    with pytest.raises(Fatal, match=said) as raised:
        await agent.start()
    assert value not in str(raised.value)


async def test_a_passing_failure_is_tried_again(agent, slack):
    slack.faults["apps.connections.open"] += ["internal_error", 429, 503]
    slack.drop()
    assert await agent.heard() == []
    assert "Slack failed (internal_error)" in agent.troubles
