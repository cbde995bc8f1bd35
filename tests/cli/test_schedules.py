import asyncio
import json
import os
import subprocess

from sion.work.schedules import needs_person
from sion.work.schedules.store import Schedule, ScheduleStore
from sion.work.schedules.timing import Timing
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
    assert "100 years" in (await sion(f"{add} --at '9999-12-31 23:59:59.9999999'", code=1)).err
    assert "09:00:00 UTC" in (await sion(f"{add.replace('Daily', 'b')} --at '2099-01-01 9:00'")).out
    await sion("agent scheduler --poll nan", code=2)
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


def test_jobs_go_on_when_the_logs_reader_has_gone(sion_home, tmp_path):
    timing, path = Timing("at", "", "UTC", 1), tmp_path / "out"
    fields = {"name": "late", "profile": "gone", "task": "T", "target": f"file:{path}"}
    with ScheduleStore() as store:
        store.add(Schedule(**fields, timing=timing, next_seconds=1))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as log:
        command = [*SION, "agent", "scheduler", "--once"]
        ended = subprocess.run(command, stdout=log, stderr=subprocess.PIPE, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert json.loads(path.read_text())["job"] == "late"
