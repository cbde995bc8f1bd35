"""How much of a flood, or of what was missed, a messenger and a work item take in."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from msgspec import Raw

from sion.channels.irc import connection as irc
from sion.channels.matrix import syncing as matrix
from sion.channels.mattermost import reading as mattermost
from sion.channels.slack import reading as slack
from sion.work import routing

one_page_more = pytest.mark.parametrize("more", [0, 1])


@one_page_more
async def test_slack_is_read_back_only_so_far(more):
    cursors = [*map(str, range(1, slack.PAGES_MAX + more)), ""]
    pages = [slack._Page([Raw(b'{"ts": "1.000000"}')], slack._Metadata(each)) for each in cursors]
    reader = Mock(_api=Mock(call=AsyncMock(side_effect=pages)))
    said = [each async for each in slack.Reader._pages(reader, "conversations.history")]
    assert len(said) == slack.PAGES_MAX


@one_page_more
async def test_mattermost_is_read_back_only_so_far(more):
    full = mattermost.Page(["a"] * mattermost.PAGE_SIZE, {})
    pages = [full] * (mattermost.PAGES_MAX - 1 + more) + [mattermost.Page(["a"], {})]
    reader = Mock(_api=Mock(call=AsyncMock(side_effect=pages)))
    await mattermost.Reader.backlog_of(reader, "chat", 0)
    assert reader._api.call.await_count == mattermost.PAGES_MAX


@one_page_more
async def test_matrix_is_read_back_only_so_far(more):
    ends = [*map(str, range(1, matrix.GAP_PAGES_MAX + more)), None]
    syncer = Mock(_api=Mock(find=AsyncMock(side_effect=[matrix.Page(end=each) for each in ends])))
    await matrix.Syncer._back(syncer, "room", "0", None)
    assert syncer._api.find.await_count == matrix.GAP_PAGES_MAX


def test_only_so_many_lines_of_irc_wait():
    connection = SimpleNamespace(fold=str, nick="sion", heard=asyncio.Queue(), _asked=None)
    for _ in range(irc.WAITING_MAX + 1):
        irc.Connection._note(connection, SimpleNamespace(nick="dana", command="PRIVMSG"))
    assert connection.heard.qsize() == irc.WAITING_MAX


def test_a_work_item_takes_only_so_many_messages_of_others():
    other = Mock(directs=False)
    for count, is_taken in (
        (routing.OTHERS_INPUTS_MAX, True),
        (routing.OTHERS_INPUTS_MAX + 1, False),
    ):
        router, item = Mock(), Mock(inputs=[other] * (count - 1))
        routing.Router._follow_up(router, item, Mock(text="Me too."), other)
        assert router.board.receive.called == is_taken
