"""The shell tool and `--verify`: commands in the sandbox, over the workspace."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.sandbox import Finished, Job, Sandbox
from sion.agent.settings import Settings
from sion.agent.tools import CallFailed, Output, Tool, object_schema
from sion.agent.workspace import Workspace
from sion.agent.workspace.commands import Account
from sion.agent.workspace.tree import failing_to
from sion.cancelling import to_the_end


class Shell:
    def __init__(
        self,
        sandbox: Sandbox,
        workspace: Workspace,
        settings: Settings,
        secrets: Mapping[str, str],
        redact: Callable[[str], str],
    ) -> None:
        self._sandbox = sandbox
        self._workspace = workspace
        self.offline = Job("", workspace.root, seconds=settings.sandbox_seconds, redact=redact)
        self._job = replace(
            self.offline,
            environment=secrets,
            network=settings.sandbox_network,
            hosts=settings.sandbox_hosts,
            allow_private=settings.allow_private,
        )
        if settings.shell:
            sandbox.check(self._job)

    def tool(self) -> Tool:
        job = self._job
        hosts = ", ".join([*job.hosts, *job.allow_private]) or "no host"
        network = {"none": "no network", "declared": f"HTTP(S) to {hosts}", "host": "network"}
        secrets = "".join(f", ${name}" for name in sorted(job.environment))
        return Tool(
            "shell",
            f"Run a command in a fresh sandbox, in /workspace or its folder dir. Only files there "
            f"last. It has {job.seconds} s, {network[job.network]}{secrets}.",
            object_schema({"dir": {"type": "string"}}, command={"type": "string"}),
            Effect.WRITE if job.network == "none" else Effect.EXTERNAL,
            self._call,
            journaled=False,
        )

    async def verify(self, command: str) -> tuple[bool, Output]:
        """Whether it exits with 0. It has neither network nor secrets."""
        try:
            finished, output = await self.run(replace(self.offline, command=command))
        except CallFailed as error:
            return False, error.output
        return finished.status == 0, output

    async def run(self, job: Job) -> tuple[Finished, Output]:
        """Runs a job with confidential files hidden, and marks what it says and what it writes."""
        account = Account(
            self._workspace, networked=job.network != "none", watchable=self._sandbox.can_be_watched
        )
        with failing_to("run the command"):
            async with self._workspace.memory.turn():
                text = ""
                try:
                    await to_the_end(asyncio.to_thread(account.open, job.seconds))
                    covered = replace(job, hidden=account.hidden, protected=account.protected)
                    finished = await self._sandbox.run(covered)
                    text = finished.text
                finally:
                    asked = f"{job.directory} {job.command}"
                    output = await to_the_end(asyncio.to_thread(account.close, asked, text))
        if finished.status is None:
            ending = f"ended after {job.seconds} seconds, which is the limit; do less at a time"
            text = text.replace("timed out", f"timed out: {ending}", 1)
            raise CallFailed(text, outside=output.outside, confidential=output.confidential)
        return finished, output

    async def _call(self, call: Call) -> Output:
        def locate(given: str) -> str:
            # The sandbox's own name for the workspace is the one that a model sees in `pwd`.
            inside = given == "/workspace" or given.startswith("/workspace/")
            path = self._workspace.tree.locate(given[len("/workspace/") :] if inside else given)
            with failing_to("start in", given), self._workspace.tree.folder(path):
                return path

        directory = await asyncio.to_thread(locate, call.input.get("dir", ""))
        job = replace(self._job, command=call.input["command"], directory=directory)
        return (await self.run(job))[1]
