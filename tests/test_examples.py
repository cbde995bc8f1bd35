"""The scripts in examples/delegation, through the command line and against a real node."""

from pathlib import Path

import pytest

from tests.agent.workspaces import needs_bubblewrap
from tests.commands import ids_in

EXAMPLES = Path(__file__).parents[1] / "examples" / "delegation"

OPENING, CLOSING = "session <16> for agent <8>", "session <16>: done"
NO_JUDGE = "it names no adjudicator, so its results cannot be challenged."
SETTLED = (
    "  ← Pulse <n>: Done: task <8> settled: 5 USD paid to contractor for result <8>, its backing "
    "reserved; fee <n> USD. Result <64>."
)


def posted(amount):
    return (
        f"  ← Pulse <n>: Done: task <8> posted with {amount} USD in escrow, for contractor, until "
        "Pulse <n>; fee <n> USD. Task <64>; "
    )


@pytest.fixture
async def work(sion, tmp_path):
    for name in ("dana", "reviewer-1"):
        await sion(f"keys new {name}")
        await sion(f"faucet {name} 200")
    agents = {
        "contractor": (await sion("agent register dana contractor --funding 100")).id_of("agent"),
        "lead": (
            await sion("agent register alice lead --funding 100 --payees bob,contractor")
        ).id_of("agent"),
    }
    for command in ("faucet lead 1", "faucet contractor 21", "bond contractor task-worker 20"):
        await sion(command)
    await sion("bond reviewer-1 verifier 20")

    async def run(agent, script, level, *options, task="", claim=""):
        text = (EXAMPLES / f"{script}.json").read_text()
        (copy := tmp_path / f"{script}.json").write_text(
            text.replace("TASK_ID", task).replace("CLAIM_ID", claim)
        )
        command = f"agent run {agent} {agents[agent]} --task 'Do {script}.' --delegate"
        return await sion(command, "--autonomy", level, "--model", f"script:{copy}", *options)

    return run


async def test_a_subagent_buys_and_a_contractor_delivers(sion, work):
    (task,) = ids_in(
        await work("lead", "lead", "L6", "--subagent-model", f"script:{EXAMPLES}/buyer.json"),
        OPENING,
        '  → agent_spawn {"budget":"10","name":"buyer","task":"…"}',
        "  ← subagent lead-buyer (agent <8>, budget 10 USD) worked in session <16>: done; it said: "
        "I bought …. Its calls: ledger_pay ok, ledger_pay failed (not sent: no part of your budget "
        "holds 8 USD).",
        '  → task_post {"amount":"5","description":"…","worker":"contractor"}',
        posted(5) + NO_JUDGE,
        "agent: The dataset is bought…",
        CLOSING,
    )
    ids_in(await sion("agent sessions"), "<16>  lead-buyer  done  Get…", "<16>  lead  done  Do…")
    terms = (
        '  ← {"acceptance":{"adjudicator":null,"detection_permille":900,"kappa":2.0,…'
        '"reliance_pulses":1000,"requires":[],"verifiers":[]},…"deadline":<n>,"escrow":"5",'
        '"funded_by_agent":"…'
    )
    ids_in(
        await work("contractor", "contractor", "L5", task=task),
        *(OPENING, f'  → task_status {{"task":"{task}"}}', terms),
        *(f'  → task_submit {{"output":"…","task":"{task}"}}', SETTLED),
        *("agent: I delivered…", CLOSING),
    )
    ids_in(
        await work("lead", "status", "L3", task=task),
        *(OPENING, f'  → task_status {{"task":"{task}"}}', "  ← {…"),
        *("agent: It came: sales grow 4% a month.", CLOSING),
    )
    assert '"budget_remaining_usd": "91"' in (await sion("agent show lead --json")).out


@needs_bubblewrap
async def test_a_hidden_check_and_a_way_out(sion, work):
    checked, impossible = ids_in(
        await work("lead", "lead-with-check", "L6"),
        OPENING,
        '  → task_post {"amount":"5","check":{"files":…"must_attest":["reviewer-1"],…',
        f"{posted(5)}its check <8> is fixed in its spec and kept here for its verifiers; "
        + NO_JUDGE,
        '  → task_post {"amount":"3",…',
        posted(3) + NO_JUDGE,
        *("agent: Both tasks are posted…", CLOSING),
    )
    *_, output = ids_in(
        await work("contractor", "contractor-with-check", "L5", task=checked),
        OPENING,
        f'  → task_status {{"task":"{checked}"}}',
        '  ← {"acceptance":{"adjudicator":null,"detection_permille":900,"kappa":2.0,'
        '"min_attestations":0,"must_attest":["<64>"],"reliance_pulses":1000,"requires":[],'
        '"verifiers":["<64>"]},"check":"<64>","deadline":…',
        "  → task_submit {…",
        "  ← Not submitted yet: task <8> is paid only with the attestations of 1 named verifier(s) "
        "…as <64>, …",
        *("agent: sum.sh waits…", CLOSING),
    )
    (claim,) = ids_in(
        await sion(f"task verify reviewer-1 {checked} {output}"),
        *("the check passed:", "exit status 0", "--- stdout", "all 4 cases pass"),
        'reviewer-1 signs: Publish the claim "the output for task <8> passes" '
        "(task.attestation/v1), valid for <n> Pulses, resting on 3 assumptions and 0 other claims. "
        "Fee <n> USD; valid until Pulse <n>.",
        "Pulse <n>: Done: claim <8> submitted; fee <n> USD.",
        "claim <64>",
    )
    ids_in(
        await work("contractor", "paid", "L5", task=checked, claim=claim),
        *(OPENING, f'  → task_submit {{"attestations":["{claim}"],…', SETTLED),
        *("agent: With the attestation…", CLOSING),
    )
    ids_in(
        await work("contractor", "release", "L5", task=impossible),
        OPENING,
        f'  → task_release {{"task":"{impossible}","why":"…"}}',
        "  ← Pulse <n>: Done: task <8> cancelled: 3 USD refunded to alice; fee <n> USD. Released "
        "because the column is encrypted and I have no key; your task bond is untouched.",
        *("agent: I gave the task back…", CLOSING),
    )
