"""Dovecot for the inbox, and aiosmtpd for what is sent. The rig stamps mail as a provider does."""

import asyncio
import email
import email.policy
import grp
import imaplib
import secrets
from contextlib import AsyncExitStack, asynccontextmanager
from email.message import EmailMessage
from email.utils import make_msgid
from functools import cache

from aiosmtpd.smtp import SMTP, AuthResult

from tests.certificates import certified
from tests.channels.programs import Limit, Program, Proxy, free_port
from tests.channels.rigs import FastTime, Post, Rig

PASSWORD = "sésame-ouvre-toi"
PROVIDER = "mx.provider.test"
DANA = "dana@example.org"
VOUCHED = f"{PROVIDER}; dmarc=pass (p=REJECT) header.from=example.org"

_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
auth_failure_delay = 0
ssl_cert = <{folder}/localhost.pem
ssl_key = <{folder}/localhost.pem
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = home={folder}/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


@cache
def server():
    program = Program("dovecot", never_as_root=True)
    program.tls_port, program.certificate = free_port(), program.folder / "localhost.pem"
    program.tls = certified("localhost", program.certificate)
    names = {"user": program.user.pw_name, "group": grp.getgrgid(program.user.pw_gid).gr_name}
    settings = _SETTINGS.format_map(vars(program) | names | {"password": PASSWORD})
    (path := program.folder / "dovecot.conf").write_text(settings)
    program.start("-F", "-c", path, DOVECOT_HOSTDOMAIN="localhost")
    return program


def mail_to(address, text="Hello.", results=VOUCHED, **headers):
    """A header's name is written with underscores, and None leaves it out."""
    mail = EmailMessage(email.policy.SMTP)
    usual = {"From": f"Dana <{DANA}>", "To": address, "Subject": "Plans"}
    usual["Message_ID"] = make_msgid(domain="example.org")
    for name, value in ({"Authentication_Results": results} | usual | headers).items():
        if value is not None:
            mail[name.replace("_", "-")] = value
    mail.set_content(text)
    return mail


class EmailRig(Rig):
    chat = direct = handle = DANA

    def __init__(self, server, stack):
        self.time = FastTime(100)
        self.server, self.limit, self._stack = server, Limit(self.time.clock), stack
        self.address = f"helper-{secrets.token_hex(4)}@provider.test"
        self.sent, self.refusal = [], None
        self._root, self._last, self._imap = make_msgid(domain="example.org"), None, None

    def mail(self, *arguments, **headers):
        return mail_to(self.address, *arguments, **headers)

    async def deliver(self, *mails, at_seconds=None):
        def append():
            if not self._imap:
                self._imap = imaplib.IMAP4("127.0.0.1", self.server.port)
                self._stack.callback(
                    lambda imap=self._imap: imap.state == "LOGOUT" or imap.shutdown()
                )
                self._imap.authenticate("PLAIN", lambda _: f"\0{self.address}\0{PASSWORD}".encode())
            for mail in mails:
                assert self._imap.append("INBOX", None, at_seconds, bytes(mail))[0] == "OK"

        await asyncio.to_thread(append)

    async def renumber(self):
        """Dovecot loses its list of UIDs, as in a restore from a backup."""
        await asyncio.to_thread(self._imap.logout)
        self._imap, maildir = None, self.server.folder / self.address.partition("@")[0] / "Maildir"
        for path in (maildir / "dovecot-uidlist", *maildir.glob("dovecot*.index*")):
            path.unlink()

    async def serve_smtp(self, tls=None, **options):
        """Returns its port."""

        def session():
            return SMTP(self, hostname=PROVIDER, authenticator=self._check_login, **options)

        options = {"auth_require_tls": False} | options
        smtp = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0, ssl=tls)
        self._stack.callback(smtp.close)
        return smtp.sockets[0].getsockname()[1]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        if self.limit.refuses():
            return "450 4.7.1 Sending too fast"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.sent.append((envelope.rcpt_tos, mail))
        return "250 OK"

    async def say(self, text, *, direct=False, addressed=True, thread="", file=None):
        self._last = self.mail(text, References=thread or self._root)
        if file:
            self._last.add_attachment(file[1], "application", "octet-stream", filename=file[0])
        await self.deliver(self._last)

    async def say_as_bot(self, text):
        await self.deliver(self.mail(text, Auto_Submitted="auto-generated"))

    async def say_as_agent(self, text):
        results = f"{PROVIDER}; dmarc=pass header.from=provider.test"
        await self.deliver(self.mail(text, results, From=self.address))

    async def posts(self, *, direct=False):
        posts = []
        for recipients, mail in self.sent:
            body, root = mail.get_body(), (mail["References"] or self._root).split()[0]
            files = ((each.get_filename(), each.get_content()) for each in mail.iter_attachments())
            text, thread = body.get_content() if body else "", "" if root == self._root else root
            posts.append(
                Post(text, thread, recipients != [DANA] or "Bcc" in mail, next(files, None))
            )
        return posts

    async def begin_thread(self):
        return make_msgid(domain="example.org")

    async def redeliver(self):
        await self.deliver(self._last)

    async def throttle(self, seconds, *, after=0):
        self.limit.order(seconds, after)

    async def drop(self):
        self.proxy.cut()

    def with_wrong_credential(self):
        return self.environment | {"EMAIL_PASSWORD": "open barley"}

    def _check_login(self, server, session, envelope, mechanism, given):
        is_right = given == (self.address.encode(), PASSWORD.encode())
        return AuthResult(success=is_right, handled=False)


@asynccontextmanager
async def open_rig(tmp_path_factory):
    async with AsyncExitStack() as stack:
        rig = EmailRig(await asyncio.to_thread(server), stack)
        rig.proxy = await stack.enter_async_context(Proxy(rig.server.port))
        rig.environment = {
            "EMAIL_ADDRESS": rig.address,
            "EMAIL_PASSWORD": PASSWORD,
            "EMAIL_IMAP_URL": f"imap://127.0.0.1:{rig.proxy.port}",
            "EMAIL_SMTP_URL": f"smtp://127.0.0.1:{await rig.serve_smtp()}",
            "EMAIL_AUTHSERV_ID": PROVIDER,
            "EMAIL_POLL_SECONDS": "2",
        }
        yield rig
