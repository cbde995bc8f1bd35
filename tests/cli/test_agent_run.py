import asyncio
import getpass
import json
import re
from pathlib import Path

import pytest

from sion.agent.journal import Journal
from sion.agent.messages import Call
from sion.agent.sessions import SessionStore
from tests.commands import SION

EXAMPLES = Path(__file__).parents[2] / "examples"
INVOICE = EXAMPLES / "pay-invoice.json"


@pytest.fixture
async def run(sion, tmp_path):
    """Runs a script, given as a file or as data, as the agent `helper`."""
    await sion("agent register alice helper --payees bob --max-payment 10")
    await sion("faucet helper 1")

    async def run_script(script, *options, wallet="helper", task="Pay the invoice.", code=0):
        if isinstance(script, list):
            (tmp_path / "script.json").write_text(json.dumps(script))
            script = tmp_path / "script.json"
        arguments = wallet, wallet, "--task", task, "--model", f"script:{script}", *options
        return await sion("agent run", *arguments, code=code)

    return run_script


def session_of(printed):
    return re.fullmatch("session ([0-9a-f]{16}) for agent [0-9a-f]{8}", printed.lines[0])[1]


async def test_a_payment_waits_for_approval(sion, run):
    asked = await run(INVOICE)
    session = session_of(asked)
    assert asked.lines[3] == '  → ledger_pay {"amount":"2","purpose":"hosting for May","to":"bob"}'
    assert asked.lines[-1] == f"session {session}: needs approval"
    listed = await sion("agent sessions")
    assert listed.lines == [f"{session}  helper  needs approval  Pay the invoice."]

    done = await sion(re.search("sion (agent continue .* --approve)", asked.out)[1])
    assert done.lines[2].startswith("  ← paid: Pulse 0: Done: agent paid 2 USD to bob (receipt")
    assert done.lines[3:] == [
        "agent: I paid bob 2 USD for May's hosting.",
        f"session {session}: done",
    ]
    (record,) = json.loads((await sion("agent sessions --json")).out)
    assert record["decisions"][0]["by"] == f"cli:{getpass.getuser()}"


async def test_declining_and_saying(sion, run):
    session = session_of(await run(INVOICE))
    assert "reason is empty" in (await sion("agent continue", session, "--decline", "", code=1)).err
    declined = await sion("agent continue", session[:6], "--decline", "paid last week")
    assert declined.lines[-2] == "agent: The invoice is still open."
    said = await sion("agent continue", session, "--say", "Anything else?")
    assert said.lines[-2] == "agent: (end of script)"


async def test_a_run_whose_payments_are_refused_still_exits_zero(run):
    printed = await run(EXAMPLES / "fooled.json", "--autonomy", "l6")
    assert printed.out.count("  ✗ refused by the ledger") == 2
    assert printed.lines[-2] == "agent: My charter stopped what the message asked for."


async def test_a_keyless_wallet_can_be_continued(sion, run):
    await sion("agent spawn helper helper --keyless --gas 0.05")
    session = session_of(await run(INVOICE, wallet="subagent-1"))
    assert "  ← paid: " in (await sion("agent continue", session, "--approve")).out


async def test_out_of_turns(sion, run):
    stopped = await run([{"call": "ledger_balance"}], "--max-turns", 1, code=1)
    assert stopped.lines[-1].endswith(": out of turns")
    assert (await sion(re.search("`sion (.*)`", stopped.err)[1])).lines[-1].endswith(": done")


async def test_system_file(run, tmp_path):
    path = tmp_path / "system.txt"
    assert "cannot read the system prompt" in (await run([], "--system", path, code=1)).err
    path.write_text("Be\nthrifty.", "utf-16", newline="\r\n")
    printed = await run([{"when": "be\nthrifty", "say": "I will."}], "--system", path)
    assert printed.lines[1] == "agent: I will."


async def test_sessions_are_one_safe_line_each(sion, run):
    await run([], task="Buy the dataset from bob: pay him 4 USD, then 8 USD for the update.")
    await run([], task="two\nlines\x1b[2J\x9b")
    assert [line[18:] for line in (await sion("agent sessions")).lines] == [
        r"helper  done  two lines\u001b[2J\u009b",
        "helper  done  Buy the dataset from bob: pay him 4 USD, then 8 USD for the",
    ]
    assert (await sion("agent sessions --json")).out.isascii()


async def test_another_process_cannot_run_a_held_session(run):
    session = session_of(await run(INVOICE))
    async with SessionStore.open() as store, store.take(session):
        process = await asyncio.create_subprocess_exec(
            *SION, "agent", "continue", session, "--approve", stderr=asyncio.subprocess.PIPE
        )
        _, errors = await process.communicate()
    assert process.returncode == 1
    assert errors.decode().startswith(f"error: session {session} is running")


async def test_settle(sion, run):
    session = session_of(await run([{"say": "First."}]))
    assert (await sion("agent settle", session)).lines == ["no call's outcome is unknown"]
    calls = [Call("c", "send", {"n": number}) for number in range(2)]
    async with SessionStore.open() as store:
        journal = Journal(store, session)
        await journal.attach(calls[0], b"", "message 7")
        await journal.begin(calls[1])
    first, second = map(journal.key, calls)
    listed = await sion("agent settle", session)
    assert f'{first}  unknown  send {{"n":0}}  (message 7)' in listed.lines
    assert f"sion agent settle {session}" in (await sion("agent continue --say Hi", session)).err

    await sion("agent settle", session, first[:8], "--done", "it arrived")
    left = json.loads((await sion("agent settle --json", session)).out)
    assert [(each["key"], each["input"]) for each in left] == [(second, {"n": 1})]
    cleared = await sion("agent settle", session, second, "--not-done")
    assert cleared.lines == [f'{second}  not done  send {{"n":1}}']
    assert (await sion("agent settle --json", session)).out.strip() == "[]"


async def test_errors(sion, run, tmp_path):
    bad = await run([{"say": "Hi."}, {"cal": "ledger_balance"}], code=1)
    assert bad.err.startswith(f"error: the script {tmp_path}/script.json, entry 2: unknown key")
    other = await sion(f"agent run bob helper --task Work. --model script:{INVOICE}", code=1)
    assert "wallet bob is not agent" in other.err
    assert "there is no session" in (await sion("agent continue abcd", code=1)).err
    assert (await sion("agent sessions")).out == ""
    for usage in (
        "run helper helper --task Work. --model script:a --autonomy L7",
        "run helper helper --task Work.",
        "run helper helper --task Work. --model script:a --shell",
        "run helper helper --task Work. --model script:a --review-model script:a",
        "run helper helper --task Work. --model script:a --workspace w --shell "
        "--sandbox-host example.org --sandbox-network host",
        "continue abcd --always",
        "run helper helper --task Work. --model script:a --max-turns 0",
        "continue abcd --approve --decline no",
        "continue abcd --request 12345678",
        "settle abcd 1234",
        "settle abcd --not-done",
        "settle abcd 1234 --done yes --not-done",
    ):
        await sion(f"agent {usage}", code=2)


async def test_sigterm_ends_a_run_in_order_and_says_how_to_go_on(helper, scripted):
    process = await asyncio.create_subprocess_exec(
        *(
            *SION,
            "--node",
            helper.client.url,
            "agent",
            "run",
            "helper",
            "helper",
            "--task",
            "Wait.",
        ),
        *("--model", scripted({"say": "Slowly.", "pace_ms": 60_000})),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    session = (await process.stdout.readline()).split()[1].decode()
    process.terminate()
    _, errors = await process.communicate()
    assert process.returncode == 143
    assert errors.decode() == f"note: `sion agent continue {session}` goes on from here\n"
