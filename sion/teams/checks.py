"""Running the check that a task fixed, on an output, in the sandbox."""

import asyncio
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sion.agent.sandbox import Finished, Job, open_sandbox
from sion.client import Found, Task
from sion.client.task_files import CHECK_SCRIPT, TaskFiles
from sion.errors import SionError
from sion.ledger.fields import short

CHECK_SECONDS = 600

_OUTPUT_INSIDE = "/output"


async def run_check(
    task: Found[Task], output: bytes, image: str | None = None, seconds: float = CHECK_SECONDS
) -> Finished:
    """`output` is a digest. The check passed if its status is 0."""
    check, content = await asyncio.to_thread(_kept, task, output)
    sandbox = await open_sandbox(image)
    scratch = Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="sion-check-"))
    try:
        files = {f"check/{path}": each for path, each in check.items()} | {"output": content}
        await asyncio.to_thread(_unpack, files, scratch)
        job = Job(
            f"sh {CHECK_SCRIPT}",
            scratch / "check",
            seconds=seconds,
            read_only={_OUTPUT_INSIDE: scratch / "output"},
            # The output runs as the check does, and could else rewrite the cases that it fails.
            protected=sorted({path.partition("/")[0] for path in check}),
            environment={"OUTPUT": _OUTPUT_INSIDE},
        )
        return await sandbox.run(job)
    finally:
        await asyncio.to_thread(_remove, scratch)


def _kept(task: Found[Task], output: bytes) -> tuple[dict[str, bytes], bytes]:
    files = TaskFiles()

    def missing(what: str, kind: str, digest: bytes) -> SionError:
        return SionError(
            f"{what} is not kept here, or has been changed; copy it from whoever has it to "
            f"{files.folder / kind / digest.hex()}"
        )

    if (spec := files.spec(task.value.spec)) is None:
        raise missing(f"the spec of task {short(task.id)}", "specs", task.value.spec)
    if spec.check is None:
        raise SionError(
            f"task {short(task.id)} fixed no check; judge the output yourself, and vouch for it "
            "with `sion task attest`"
        )
    if (check := files.check(spec.check)) is None:
        raise missing(f"the check of task {short(task.id)}", "checks", spec.check)
    if (content := files.output(output)) is None:
        raise missing(f"output {short(output)}", "outputs", output)
    return check, content


def _unpack(files: Mapping[str, bytes], folder: Path) -> None:
    """A bundle keeps no modes, so each file may be run."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755)


def _remove(folder: Path) -> None:
    """A stranger's code may have left folders too deep for `shutil`, or closed to their owner."""
    for command in (("chmod", "-R", "u+rwx"), ("rm", "-rf")):
        subprocess.run([*command, str(folder)], capture_output=True, check=False)
