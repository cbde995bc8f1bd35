"""ngIRCd, with a link as the network's services that logs people in to accounts.

A proxy gives the rate limit and message ids, and on request SASL and tags, which ngIRCd lacks.
"""

import asyncio
import base64
import secrets
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial

from tests.channels.programs import PATIENCE_SECONDS, Limit, Passage, Program, Proxy
from tests.channels.rigs import FastTime, Post, Rig

PASSWORD = "open sesame"

_SETTINGS = """
[Global]
Name = irc.test
Info = Tests
Listen = 127.0.0.1
Ports = {port}
Password = {password}
MotdPhrase = Welcome
[Limits]
MaxConnectionsIP = 0
MaxNickLength = 30
MaxPenaltyTime = 0
PingTimeout = 86400
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir =
CloakHost = {host}
[Server]
Name = services.test
MyPassword = link
PeerPassword = link
Passive = yes
"""


class Server:
    def __init__(self):
        program = Program("ngircd", never_as_root=True)
        settings = _SETTINGS.format(port=program.port, password=PASSWORD, host="h" * 63)
        (path := program.folder / "ngircd.conf").write_text(settings)
        program.start("--nodaemon", "--config", path)
        self.port = program.port
        link = socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = link.makefile("rwb")
        self._tell("PASS link 0210-IRC+ services|1:CMX P\r\nSERVER services.test 1 :Services")

    def log_in(self, nick, account):
        self._tell(f":services.test METADATA {nick} accountname :{account}")

    def _tell(self, line):
        self._link.write(f"{line}\r\n:services.test PING :done\r\n".encode())
        self._link.flush()
        assert any(b" PONG " in each for each in self._link)


server = cache(Server)


class Person:
    def __init__(self, nick, reader, writer):
        self.nick, self.heard, self._reader, self._writer = nick, [], reader, writer
        self._turn = asyncio.Lock()

    async def send(self, line):
        """Returns once the server has dealt with it, with what came meanwhile."""
        async with self._turn, asyncio.timeout(PATIENCE_SECONDS):
            self._writer.write(line if isinstance(line, bytes) else line.encode())
            self._writer.write(b"\r\nPING done\r\n")
            start = len(self.heard)
            while b" PONG " not in (raw := await self._reader.readuntil(b"\r\n")):
                self.heard.append(raw)
            return b"".join(self.heard[start:]).decode()

    async def texts_to(self, target):
        await self.send("")
        parts = (raw.decode().removesuffix("\r\n").split(" ", 3) for raw in self.heard)
        return [
            (p[0][1:].partition("!")[0], p[3][1:]) for p in parts if p[1:3] == ["PRIVMSG", target]
        ]


class _Passage(Passage):
    by_line = True

    def __init__(self, rig, *ends):
        super().__init__(*ends)
        self._rig, self._secret = rig, b""

    def from_client(self, data):
        rig, (command, _, rest) = self._rig, data.rstrip(b"\r\n").partition(b" ")
        rig.sent.append(data)
        if command == b"PRIVMSG" and rig.limit.refuses():
            self._answer(b"439 * %s :Message target change too fast" % rest.split()[0])
        elif rig.capabilities and data.startswith(b"CAP LS"):
            self.server.write(data)  # so that it waits for CAP END
            self._answer(b"CAP * LS * :" + rig.capabilities.encode())
        elif rig.capabilities and data.startswith(b"CAP REQ"):
            asked = rest.partition(b" ")[2].removeprefix(b":")
            offered = {each.partition("=")[0].encode() for each in rig.capabilities.split()}
            verdict = b"ACK" if set(asked.split()) <= offered else b"NAK"
            self._answer(b"CAP * %s :%s" % (verdict, asked))
        elif rig.capabilities and command == b"AUTHENTICATE":
            self._authenticate(rest)
        else:
            self.server.write(data)

    def from_server(self, data):
        rig = self._rig
        if data.split(b" ")[1:2] == [b"PRIVMSG"]:
            data = rig.last = f"@msgid={secrets.token_hex(8)}{rig.tags} ".encode() + data
        self.client.write(data)
        if data.split(b" ")[1:2] == [b"366"] and rig.repeated:  # as a bouncer might, on a join
            self.client.write(rig.repeated)

    def _authenticate(self, piece):
        if piece == b"PLAIN":
            self.client.write(b"AUTHENTICATE +\r\n")
        elif len(piece) > 400:
            self._answer(b"905 * :SASL message too long")
        else:
            self._secret += b"" if piece == b"+" else piece
            if len(piece) < 400:
                _, account, password = base64.b64decode(self._secret).decode().split("\0")
                if self._rig.passwords.get(account) == password:
                    self._answer(b"900 * * %s :You are now logged in" % account.encode())
                    self._answer(b"903 * :SASL authentication successful")
                else:
                    self._answer(b"904 * :SASL authentication failed")

    def _answer(self, line):
        self.client.write(b":irc.test %s\r\n" % line)


class IrcRig(Rig):
    def __init__(self, server, stack):
        self.time, own = FastTime(100), secrets.token_hex(4)
        self.server, self.limit, self._stack = server, Limit(self.time.clock), stack
        # The longest that there may be, so that every long line is a test of the limit.
        self.nick, self.chat = f"s{own}".ljust(30, "n"), f"#{own}".ljust(50, "c")
        self.direct = self.handle = f"dana{own}"
        self.capabilities, self.passwords, self.tags = "", {}, ""
        self.sent, self.last, self.repeated = [], b"", b""

    async def person(self, nick=None, account=None, user="person"):
        nick = nick or f"p{secrets.token_hex(4)}"
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        self._stack.callback(writer.close)
        person = Person(nick, reader, writer)
        await person.send(f"PASS :{PASSWORD}\r\nNICK {nick}\r\nUSER {user} 0 * :Someone")
        await person.send(f"JOIN {self.chat}")
        if account:
            await asyncio.to_thread(self.server.log_in, nick, account)
        return person

    async def say(self, text, *, direct=False, addressed=True, thread="", file=None):
        text = f"{self.nick}: {text}" if addressed and not direct else text
        await self.dana.send(f"PRIVMSG {self.nick if direct else self.chat} :{text}")

    async def say_as_bot(self, text):
        bot = await self.person()
        await bot.send(f"MODE {bot.nick} +B\r\nPRIVMSG {self.chat} :{self.nick}: {text}")

    async def say_as_agent(self, text):
        twin = await self.person(f"{self.nick[:8]}9", user="sion")
        await twin.send(f"PRIVMSG {self.chat} :{self.nick}: {text}")

    async def posts(self, *, direct=False):
        said = await self.dana.texts_to(self.dana.nick if direct else self.chat)
        return [Post(text) for nick, text in said if nick in (self.nick, f"{self.nick[:8]}1")]

    async def begin_thread(self):
        return ""

    async def redeliver(self):
        self.repeated = self.last

    async def throttle(self, seconds, *, after=0):
        self.limit.order(seconds, after)

    async def drop(self):
        self.proxy.cut()

    def with_wrong_credential(self):
        return self.environment | {"IRC_SERVER_PASSWORD": "open barley"}


@asynccontextmanager
async def open_rig(tmp_path_factory):
    async with AsyncExitStack() as stack:
        rig = IrcRig(await asyncio.to_thread(server), stack)
        rig.dana = await rig.person(account=rig.handle.capitalize())
        rig.proxy = await stack.enter_async_context(Proxy(rig.server.port, partial(_Passage, rig)))
        rig.environment = {
            "IRC_URL": f"irc://127.0.0.1:{rig.proxy.port}",
            "IRC_NICK": rig.nick,
            "IRC_SERVER_PASSWORD": PASSWORD,
        }
        yield rig
