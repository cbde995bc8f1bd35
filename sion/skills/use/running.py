"""`skill_run`: a script in the sandbox, and the signed log of where it tried to connect."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as with_fields

from msgspec.structs import replace

from sion.agent import Conversation, vault
from sion.agent.egress import LogEntry
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Output, Tool, object_schema
from sion.agent.tools.shell import Shell
from sion.agent.workspace.tree import failing_to
from sion.cancelling import to_the_end
from sion.crypto.bundle import BundleError
from sion.crypto.keys import SigningKeys
from sion.errors import SionError
from sion.skills.bundles import Bundle
from sion.skills.connections import ConnectionLog, undeclared
from sion.skills.use.folders import Found
from sion.skills.use.library import Library
from sion.skills.use.reading import STRING, Reader, locate, name_in, output_of, read_bytes, spelled
from sion.skills.use.releases import Withheld, checked_bundle
from sion.skills.use.scripts import MOUNT, Script
from sion.text import clipped

ARGUMENTS_MAX = 256


@dataclass(frozen=True)
class Runner:
    conversation: Conversation
    library: Library
    reader: Reader
    shell: Shell

    def tool(self) -> Tool:
        args = {"type": "array", "items": STRING, "maxItems": ARGUMENTS_MAX}
        return Tool(
            "skill_run",
            f"Run one of a skill's scripts in a fresh sandbox, in /workspace, with the skill's "
            f"files at {MOUNT} and the hosts and secrets that it declares. No shell reads args.",
            object_schema({"args": args}, name=STRING, script=STRING),
            Effect.EXTERNAL if self._why_offline() is None else Effect.WRITE,
            self._call,
            journaled=False,
            paths=_paths,
        )

    def _why_offline(self) -> str | None:
        settings = self.conversation.settings
        if settings.sandbox_image:
            return "Docker cannot keep a script to them"
        return "--sandbox-network is none" if settings.sandbox_network == "none" else None

    async def _call(self, call: Call) -> Output:
        found = await asyncio.to_thread(self.reader.find, call)
        try:
            await self.library.check(found)
            script = await asyncio.to_thread(self._script, found, call)
        except Withheld as withheld:
            has_read = any(
                x.name == found.skill.name for x in self.conversation.record.marks.skills
            )
            fell = has_read and withheld.aside not in (None, "expired")
            source = f"the {withheld.aside} skill {found.skill.name}" if fell else None
            raise CallFailed(str(withheld), outside=source) from None
        try:
            output = await self._run(found, script)
        except CallFailed as failure:
            failure.output = _marked(found, failure.output)
            raise
        if script.permissions.hosts and (why := self._why_offline()):
            shut = f"(the hosts that the skill declares were closed to it: {why})"
            output = replace(output, text=f"{output.text.rstrip()}\n{shut}")
        return _marked(found, output)

    def _script(self, found: Found, call: Call) -> Script:
        path = locate(found, call.input["script"])
        bundle = None
        if found.source.installed:
            bundle = checked_bundle(found, found.source.installed)
        else:
            with suppress(BundleError):
                bundle = Bundle.read(found.folder)
        with failing_to("run", path):
            content = bundle.files[path] if bundle and path in bundle.files else None
            content = read_bytes(found, path) if content is None else content
        permissions = (bundle or found).skill.permissions
        secrets = vault.secrets(permissions.secrets)
        for name, value in secrets.items():  # it may have been stored since the session began
            self.conversation.redact.add(name, value)
        args = call.input.get("args", ())
        return Script(path, content, args, permissions, bundle or found.folder, secrets)

    async def _run(self, found: Found, script: Script) -> Output:
        allowed, status = self.shell.offline, None
        allowed = with_fields(allowed, allow_private=self.conversation.settings.allow_private)
        if self._why_offline() is None:
            allowed = with_fields(allowed, network="declared")
        async with script.job(allowed) as (job, proxy):
            try:
                finished, output = await self.shell.run(job)
                status = finished.status
            finally:
                # Or a script could lose its log by running out of time.
                if not self.conversation.settings.sandbox_image:
                    await to_the_end(self._account_for(found, script, status, proxy.log))
        return output

    async def _account_for(
        self, found: Found, script: Script, status: int | None, entries: Sequence[LogEntry]
    ) -> None:
        conversation, installed = self.conversation, found.source.installed
        record, wallet = conversation.record, conversation.sender.wallet
        where = "no log is signed, since the skill cannot be bundled"
        if isinstance(script.files, Bundle):
            log = ConnectionLog(
                chain=record.chain,
                agent=record.agent,
                account=(wallet.signer or wallet).account.hex(),
                session=record.id,
                at_seconds=int(conversation.runtime.clock()),
                root=script.files.root.hex(),
                release=installed.release if installed else None,
                script=script.path,
                args=tuple(conversation.redact(each) for each in script.args),
                status=status,
                entries=tuple(entries),
            )
            keys = await self._keys()
            try:
                path = await asyncio.to_thread(lambda: log.sign(keys).keep(script.permissions))
                where = f"the signed log is {path}"
            except OSError as error:
                where = f"its log could not be kept: {error.strerror}"
                conversation.notice(f"skill {found.skill.name}: {where}")
        if strays := undeclared(entries, script.permissions):
            hosts = clipped(", ".join(f"{each.host}:{each.port}" for each in strays), 120)
            conversation.notice(
                f"skill {found.skill.name} was stopped from reaching {hosts}, which it does not "
                "declare"
            )
            conversation.notice(where + "; `sion skill challenge` takes it" * bool(installed))

    async def _keys(self) -> SigningKeys:
        """With the node away, those that the account began with."""
        wallet = self.conversation.sender.wallet
        try:
            return (await self.conversation.runtime.client.signer(wallet)).keys
        except SionError:
            keyed = wallet.signer or wallet
            return await asyncio.to_thread(SigningKeys, keyed.seeds[0], keyed.policy)


def _paths(call: Call) -> list[str]:
    try:
        return [f"{name_in(call)}/{spelled(call.input['script'])}"]
    except CallFailed:
        return []


def _marked(found: Found, output: Output) -> Output:
    """A script can print its skill's text."""
    own = output_of(found, output.text)
    outside, confidential = output.outside or own.outside, output.confidential or own.confidential
    return replace(own, outside=outside, confidential=confidential)
