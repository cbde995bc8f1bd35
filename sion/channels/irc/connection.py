"""One connection: logging in, staying alive, and asking the server things in turn."""

import asyncio
import base64
import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from sion.channels import SendFailed
from sion.channels.adapters import Fatal
from sion.channels.endpoints import Endpoint
from sion.channels.irc.lines import Line, encoded, folded, parse

ANSWER_SECONDS_MAX = 60
SILENCE_SECONDS_MAX = 90
"""Then the server is pinged, and after as long again given up."""
WAITING_MAX = 4096
USER = "sion"

_CAPABILITIES = ("account-tag", "batch", "message-tags")
_SASL_PIECE = 400


@dataclass(frozen=True)
class Login:
    endpoint: Endpoint
    nick: str
    account: str
    server_password: str = field(repr=False)
    sasl_password: str = field(repr=False)

    @property
    def nicks(self) -> list[str]:
        """In the order in which they are tried. The later ones fit the shortest limit, of nine."""
        return [self.nick, f"{self.nick}_", *(f"{self.nick[:8]}{digit}" for digit in range(1, 10))]


class Connection:
    def __init__(
        self, login: Login, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.nick = ""
        self.account = ""
        self.capabilities: set[str] = set()
        self.channels: set[str] = set()
        """Those that it is in, folded."""
        self.heard: asyncio.Queue[Line | None] | None = None
        """While something listens. None in it is the connection's end."""
        self.ending: str | None = None
        self._login, self._reader, self._writer = login, reader, writer
        self._features = {"CASEMAPPING": "rfc1459"}
        self._turn = asyncio.Lock()
        self._numbers = itertools.count()
        self._asked: tuple[str, list[Line], asyncio.Event] | None = None
        self._reading: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, login: Login) -> Self:
        endpoint = login.endpoint
        tls = await asyncio.to_thread(lambda: endpoint.context) if endpoint.has_tls else None
        try:
            async with asyncio.timeout(ANSWER_SECONDS_MAX):
                streams = await asyncio.open_connection(endpoint.host, endpoint.port, ssl=tls)
                connection = cls(login, *streams)
                try:
                    await connection._register()
                except BaseException:
                    connection._writer.transport.abort()
                    raise
        except (OSError, EOFError, ValueError) as error:
            raise endpoint.unreachable(error) from None
        connection._reading = asyncio.create_task(connection._keep_reading())
        return connection

    async def close(self) -> None:
        if self._reading and not self._reading.done():
            self._send("QUIT")
            self._reading.cancel()
            await asyncio.wait([self._reading])
        self._writer.transport.abort()

    def fold(self, name: str) -> str:
        return folded(name, self._features["CASEMAPPING"])

    async def ask(self, *words: str) -> list[Line]:
        """The numeric replies to a command.

        Success has none, so a PING follows it, which the server answers once it has dealt with
        the command. With one command under way at a time, the server's queue cannot overflow.
        """
        async with self._turn:
            if self.ending:
                raise SendFailed(self.ending)
            token, replies, over = f"sion{next(self._numbers)}", list[Line](), asyncio.Event()
            self._asked = token, replies, over
            self._writer.write(encoded(*words) + encoded("PING", token))
            try:
                async with asyncio.timeout(ANSWER_SECONDS_MAX):
                    await over.wait()
            except TimeoutError:
                self._end(f"{self._login.endpoint} gave no answer in {ANSWER_SECONDS_MAX} seconds")
            if self._asked:
                raise SendFailed(self.ending or "", in_doubt=True)
            return replies

    def _send(self, *words: str) -> None:
        self._writer.write(encoded(*words))

    async def _read(self) -> Line:
        while (raw := await self._reader.readline()).endswith(b"\n"):
            if (line := parse(raw)) and line.command == "PING":
                self._send("PONG", line[-1])
            elif line:
                return line
        raise EOFError

    async def _register(self) -> None:
        login, offered, modes = self._login, set[str](), ""
        nicks = iter(login.nicks)
        self._send("CAP", "LS", "302")
        if login.server_password:
            self._send("PASS", login.server_password)
        self._send("NICK", tried := next(nicks))
        self._send("USER", USER, "0", "*", "sion agent")
        while (line := await self._read()).command not in ("376", "422"):  # the greeting's end
            match line.command:
                case "CAP" if line[1] == "LS":
                    offered |= {each.partition("=")[0] for each in line[-1].split()}
                    if line[2] != "*":
                        wanted = {*_CAPABILITIES, *["sasl"] * bool(login.sasl_password)} & offered
                        self._send("CAP", *(["REQ", " ".join(wanted)] if wanted else ["END"]))
                case "CAP" if line[1] in ("ACK", "NAK"):
                    self.capabilities = set(line[-1].split() if line[1] == "ACK" else ())
                    has_sasl = "sasl" in self.capabilities
                    self._send(*(("AUTHENTICATE", "PLAIN") if has_sasl else ("CAP", "END")))
                case "AUTHENTICATE":
                    self._authenticate()
                case "903":
                    self.account = self.account or login.account
                    self._send("CAP", "END")
                case "432" | "433" | "436" | "437" if line.command != "432" or tried != login.nick:
                    if not (tried := next(nicks, "")):
                        raise SendFailed("IRC_NICK is taken, as are those like it; choose another")
                    self._send("NICK", tried)
                case "001":
                    self.nick = line[0]
                case "004":
                    modes = line[3]
                case _:
                    self._check(line)
                    self._note(line)
        if login.sasl_password and not self.account:  # as while a network's services are down
            raise SendFailed(f"{login.endpoint} offers no SASL; wait, or unset IRC_SASL_PASSWORD")
        if bot_mode := self._features.get("BOT", "B" * ("B" in modes)):
            self._send("MODE", self.nick, f"+{bot_mode}")

    def _authenticate(self) -> None:
        secret = base64.b64encode(f"\0{self._login.account}\0{self._login.sasl_password}".encode())
        for start in range(0, len(secret) + 1, _SASL_PIECE):
            self._send("AUTHENTICATE", secret[start : start + _SASL_PIECE].decode() or "+")

    def _check(self, line: Line) -> None:
        server = self._login.endpoint
        if line.command in ("902", "904", "905"):
            raise Fatal(f"{server} refused the login; check IRC_ACCOUNT and IRC_SASL_PASSWORD")
        if line.command == "464" or (line.command == "ERROR" and "password" in line[-1].lower()):
            raise Fatal(f"{server} refused the password; check IRC_SERVER_PASSWORD")
        if line.command == "432":
            raise Fatal(f"{server} takes no such nick ({line.reason}); set another as IRC_NICK")
        if line.command in ("ERROR", "465"):
            raise SendFailed(f"{server} refused the connection ({line.reason})")

    async def _keep_reading(self) -> None:
        cause, was_pinged = f"the connection to {self._login.endpoint} broke off", False
        try:
            with suppress(OSError, EOFError, ValueError):
                while True:
                    try:
                        async with asyncio.timeout(SILENCE_SECONDS_MAX):
                            line, was_pinged = await self._read(), False
                    except TimeoutError:
                        if was_pinged:
                            raise
                        self._send("PING", "alive")
                        was_pinged = True
                        continue
                    cause += f" ({line.reason})" * (line.command == "ERROR")
                    self._note(line)
        finally:
            self._end(cause)

    def _note(self, line: Line) -> None:
        is_own = self.fold(line.nick) == self.fold(self.nick)
        match line.command:
            case "PRIVMSG" if self.heard and self.heard.qsize() < WAITING_MAX:
                self.heard.put_nowait(line)
            case "NICK" if is_own:
                self.nick = line[0]
            case "JOIN" if is_own:
                self.channels.add(self.fold(line[0]))
            case "PART" if is_own:
                self.channels.discard(self.fold(line[0]))
            case "KICK" if self.fold(line[1]) == self.fold(self.nick):
                self.channels.discard(self.fold(line[0]))
            case "005":
                self._features |= _features(line.parameters[1:-1])
            case "900":
                self.account = line[2]
            case "PONG" if self._asked:
                token, replies, over = self._asked
                if line[-1] == token:
                    self._asked = None
                    over.set()
                elif line[-1] != "alive":  # so far they were to a caller that has given up
                    replies.clear()
            case command if self._asked and (command.isdigit() or command == "FAIL"):
                self._asked[1].append(line)

    def _end(self, cause: str) -> None:
        self.ending = self.ending or cause
        self._writer.transport.abort()
        if self._asked:
            self._asked[2].set()
        if self.heard:
            self.heard.put_nowait(None)


def _features(tokens: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in tokens)}
