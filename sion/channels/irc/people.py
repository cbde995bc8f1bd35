"""Who is behind a nick. Anyone can take a nick that is free, so only an account names a person."""

import re
from dataclasses import dataclass

from sion.channels.irc import NAME
from sion.channels.irc.connection import Connection
from sion.channels.irc.lines import Line


@dataclass(frozen=True)
class Person:
    account: str = ""
    """In lower case."""
    is_bot: bool = False
    user_host: tuple[str, str] = ("", "")


async def holder_of(connection: Connection, nick: str) -> Person:
    replies = {
        line.command: line
        for line in await connection.ask("WHOIS", nick)
        if connection.fold(line[1]) == connection.fold(nick)
    }
    if "311" not in replies:
        return Person()
    # Some servers use this number for other things, without the account before the last words.
    has_account = "330" in replies and len(replies["330"].parameters) == 4
    account = _checked(replies["330"][2]) if has_account else ""
    return Person(account, "335" in replies, (replies["311"][2], replies["311"][3]))


async def sender_of(connection: Connection, line: Line, holders: dict[str, Person]) -> Person:
    """`holders` keeps answers that were asked for after the line came."""
    has_tags = "account-tag" in connection.capabilities
    tagged = _checked(line.tags.get("account", "")) * has_tags
    if has_tags and "message-tags" in connection.capabilities:
        return Person(tagged, "bot" in line.tags or "draft/bot" in line.tags)
    if line.nick not in holders:
        holders[line.nick] = await holder_of(connection, line.nick)
    holder = holders[line.nick]
    # The nick may have changed hands since the line was written.
    holder = holder if holder.user_host == (line.user, line.host) else Person()
    return Person(tagged if has_tags else holder.account, holder.is_bot)


def _checked(account: str) -> str:
    return account.lower() if re.fullmatch(NAME, account) else ""
