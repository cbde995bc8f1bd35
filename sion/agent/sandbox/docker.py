"""The sandbox of a Docker container, from an image that cannot change under its name."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from typing import Self

from sion.agent.processes import Process, ask
from sion.agent.sandbox.base import Sandbox
from sion.agent.sandbox.jobs import (
    MEMORY_BYTES_MAX,
    PROCESSES_MAX,
    Finished,
    Job,
    Mount,
    SandboxError,
)

_PINNED = re.compile(r"[a-z0-9][\w.:/-]*@sha256:[0-9a-f]{64}", re.ASCII)
# The engine outlives this process, so the container ends itself when its input closes.
_ENTRY = (
    "exec 3<&0; mkfifo /tmp/.job; sh </tmp/.job 3<&- & job=$!; "
    "{ cat <&3 >/tmp/.job; kill -9 $job; } & wait $job"
)
# Docker's client would pass on those of its own configuration, passwords and all.
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")


class Docker(Sandbox):
    advice = "check that `docker run` works for this user, and that the image has sh"

    def __init__(self, program: str, image: str) -> None:
        self._program = program
        self._image = image

    @classmethod
    async def find(cls, image: str) -> Self:
        if not _PINNED.fullmatch(image := image.strip()):
            raise SandboxError(
                f"the image {image!r} is not pinned by its digest; name it as NAME@sha256:DIGEST, "
                "which `docker images --digests` shows"
            )
        if not (program := await asyncio.to_thread(shutil.which, "docker")):
            raise SandboxError(
                "--sandbox-image needs Docker; install it, or leave the flag out to use bubblewrap"
            )
        found, said = await ask(program, "image", "inspect", "--format", "{{.Id}}", image)
        if not found:
            raise SandboxError(
                f"Docker does not have the image ({said}); "
                f"see that its engine runs, then `docker pull {image}`"
            )
        return cls(program, image)

    def check(self, job: Job) -> None:
        super().check(job)
        if job.network == "declared":
            raise SandboxError(
                "with Docker, commands cannot be kept to named hosts; leave out --sandbox-image "
                "to use bubblewrap, or choose --sandbox-network none or host"
            )

    async def _run(self, job: Job, mounts: Sequence[Mount]) -> Finished:
        name = f"sion-{secrets.token_hex(8)}"
        notes = []

        async def end(process: Process) -> None:
            if process.status.done():
                return
            removed, said = await ask(self._program, "rm", "--force", "--volumes", name)
            if not removed:
                notes.append(f"the container {name} may be left: {said}")

        arguments = [self._program, "run", "--name", name, *self._arguments(job, mounts)]
        async with self._shell(arguments, end) as shell:
            status = await shell.run(job, {})
        return await shell.finished(job, status, notes)

    def _arguments(self, job: Job, mounts: Sequence[Mount]) -> Iterator[str]:
        yield from ("--rm", "--interactive", "--pull=never", "--read-only", "--log-driver=none")
        yield from ("--cap-drop=ALL", "--security-opt=no-new-privileges", "--no-healthcheck")
        yield from (f"--network={job.network}", f"--user={os.getuid()}:{os.getgid()}")
        yield from (f"--memory={MEMORY_BYTES_MAX}", f"--memory-swap={MEMORY_BYTES_MAX}")
        yield from (f"--pids-limit={PROCESSES_MAX}", "--tmpfs=/tmp:exec,mode=1777")
        for variable in _PROXIES:
            yield from (f"--env={variable}=", f"--env={variable.upper()}=")
        for mount in mounts:
            if mount.hidden and mount.is_folder:
                yield _mount("type=tmpfs", f"target={mount.inside}", "readonly")
            else:
                source = os.devnull if mount.hidden else mount.source
                yield _bind(source, mount.inside, writable=mount.writable)
        for inside, path in job.read_only.items():
            yield _bind(path.absolute(), inside, writable=False)
        yield from ("--entrypoint=sh", self._image, "-c", _ENTRY)


def _bind(source: object, target: object, *, writable: bool) -> str:
    access = [] if writable else ["readonly"]
    return _mount("type=bind", f"source={source}", f"target={target}", *access)


def _mount(*fields: str) -> str:
    """Docker reads this as CSV, so a comma in a file's name would otherwise add a field."""
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)
