"""Runs a command where it can change the workspace and nothing else."""

from sion.agent.sandbox.base import Sandbox
from sion.agent.sandbox.bubblewrap import Bubblewrap
from sion.agent.sandbox.docker import Docker
from sion.agent.sandbox.jobs import Finished, Job, SandboxError

__all__ = ["Finished", "Job", "Sandbox", "SandboxError", "open_sandbox"]


async def open_sandbox(image: str | None = None) -> Sandbox:
    """Docker with `image`, else bubblewrap. Raises SandboxError unless a command runs in it."""
    sandbox = await (Bubblewrap.find() if image is None else Docker.find(image))
    await sandbox.probe()
    return sandbox
