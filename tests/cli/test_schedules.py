import asyncio
import json
import subprocess

from sion.work.schedules import needs_person
from tests.commands import SION
from tests.work.rigs import keep_profile


async def test_adding_listing_and_removing(sion, helper, scripted, sion_home):
    await keep_profile(helper, scripted({"say": "Done."}))
    assert (await sion("agent schedule list --json")).out == "[]\n"
    assert needs_person() == []
    assert not (sion_home / "agents" / "schedules").exists()

    add = "agent schedule add Daily helper --task 'Sum up.'"
    hook = "--deliver webhook:http://127.0.0.1:9/hunter2"
    added = await sion(f"{add} --cron '15 7 * * *' --tz europe/madrid {hook}")
    listed, as_json = [await sion(f"agent schedule list {flag}") for flag in ("", "--json")]
    assert added.lines == [f"schedule {listed.lines[0]}"]
    assert "07:15:00 CE" in added.out
    assert "hunter2" not in listed.out + as_json.out
    assert json.loads(as_json.out)[0]["tz"] == "Europe/Madrid"

    assert "exists" in (await sion(f"{add} --every 1h", code=1)).err
    await sion(add, code=2)
    await sion(f"{add} --every 1h --at 2099-01-01", code=2)
    unknown = await sion("agent schedule add x nobody --task T --every 1h", code=1)
    assert "no profile nobody" in unknown.err
    await sion("agent schedule remove daily")
    assert "no schedule daily" in (await sion("agent schedule remove daily", code=1)).err


async def test_one_scheduler_runs_what_is_added_meanwhile(sion, helper, scripted, tmp_path):
    await keep_profile(helper, scripted({"say": "Done."}))
    command = [*SION, "agent", "scheduler", "--poll", "1"]
    process = await asyncio.create_subprocess_exec(
        *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        async with asyncio.timeout(60):
            assert b"0 schedules" in await process.stdout.readline()
            refused = await sion("agent scheduler --once", code=1)
            assert f"process {process.pid}" in refused.err
            target = f"file:{tmp_path / 'out'}"
            await sion(f"agent schedule add tick helper --task T --every 1s --deliver {target}")
            await process.stdout.readuntil(b"tick: delivered")
            assert ": done (session " in (await sion("agent schedule list")).out
            await sion("agent schedule remove tick")
    finally:
        process.terminate()
        _, errors = await process.communicate()
    assert (process.returncode, errors) == (143, b"")
    assert json.loads((tmp_path / "out").read_text().splitlines()[0])["said"] == "Done."
    assert (await sion("agent scheduler --once")).out == ""
