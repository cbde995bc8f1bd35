"""How much of a flood, or of what was missed, a messenger and a work item take in."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from msgspec import Raw

from sion.channels.discord import hearing as discord
from sion.channels.irc import connection as irc
from sion.channels.matrix import syncing as matrix
from sion.channels.mattermost import reading as mattermost
from sion.channels.slack import reading as slack
from sion.chat.bridge import reactions
from sion.work import github_tools, routing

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


async def test_discord_remembers_only_so_many_chats():
    hearing = AsyncMock(_cursor=discord._Cursor())
    direct = tuple(map(str, range(discord.DIRECT_CHATS_MAX + 1)))
    await discord.Hearing._take(hearing, [Mock(address=Mock(chat=chat)) for chat in direct])
    wanted = tuple(map(str, range(discord.WANTED_CHATS_MAX + 1)))
    hearing._inlet.other_chats.side_effect = [wanted, EOFError]
    with pytest.raises(EOFError):
        await discord.Hearing._note_chats(hearing)
    assert (hearing._cursor.direct_chats, hearing._cursor.wanted_chats) == (direct[1:], wanted[1:])


def test_only_so_many_reactions_wait():
    station = Mock(**{"start.side_effect": lambda setting: setting.close()})
    waiting, address = reactions.Reactions(station), SimpleNamespace(chat="a")
    for number in range(reactions.WANTED_MAX + 1):
        waiting.mark(SimpleNamespace(address=address, id=str(number)), None)
    assert station.start.call_count == reactions.WANTED_MAX


@one_page_more
async def test_a_tool_reads_only_so_many_comments_on_code(more):
    async def each(*_):
        comment = Mock(top_id=1, diff_hunk="", body="Hm.", user=None)
        for _ in range(github_tools.REVIEW_COMMENTS_MAX + more):
            yield comment

    blocks = [block async for block in github_tools._Repository.reviews(Mock(_each=each), 1)]
    assert sum("Hm." in block for block in blocks) == github_tools.REVIEW_COMMENTS_MAX
    assert blocks[0].startswith("(Only the first") == more
