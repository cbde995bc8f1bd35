import json

import pytest

from sion.client.task_files import Spec, TaskFiles
from sion.crypto.bundle import bundle_root


@pytest.fixture
async def output(sion, tmp_path):
    """With the agent contractor bonded for 20, and carol as an adjudicator."""
    await sion("bond carol adjudicator 200 --class adjudicator")
    await sion("agent register bob contractor")
    await sion("faucet contractor 21")
    await sion("bond contractor task-worker 20")
    (tmp_path / "output.txt").write_text("Up 4% a month.")
    return tmp_path / "output.txt"


async def shown(sion, task):
    return json.loads((await sion(f"task show {task} --json")).out)


async def test_a_bonded_worker_is_paid_once_and_a_lie_repays_the_poster(sion, output):
    posted = await sion("task post alice 5 --worker contractor --spec Sum. --adjudicator carol")
    task = posted.id_of("task")
    assert posted.lines[1] == (
        f"Pulse 0: Done: task {task[:8]} posted with 5 USD in escrow, for contractor, "
        "until Pulse 1000; fee 0.0011 USD."
    )
    submitted = await sion(f"task submit contractor {task[:8]}", output)
    result = submitted.id_of("claim")
    assert submitted.lines[-1] == (
        f"Pulse 0: Done: task {task[:8]} settled: 5 USD paid to contractor for result "
        f"{result[:8]}, its backing reserved; fee 0.0011 USD."
    )
    assert (
        "settled or cancelled"
        in (await sion(f"task settle contractor {task} {result}", code=1)).out
    )
    assert "was settled" in (await sion(f"task submit contractor {task}", output, code=1)).err
    answer = await shown(sion, task)
    assert (answer["status"], answer["description"]) == ("Settled", "Sum.")
    assert TaskFiles().output(bytes.fromhex(answer["output"])) == output.read_bytes()

    await sion("faucet watcher 2")
    challenged = await sion(f"challenge watcher {result} task-worker 1 --evidence", output)
    await sion(f"rule carol {challenged.id_of('challenge')} --upheld")
    assert (await sion("balance alice")).lines == ["99999.9989 USD"]


async def test_a_result_that_lacks_backing_settles_after_a_top_up(sion, output):
    task = (await sion("task post alice 10")).id_of("task")
    failed = await sion(f"task submit contractor {task}", output, code=1)
    assert "effective cost of corruption is 18 USD, and 20 is required" in failed.err
    assert failed.out == ""
    await sion("faucet contractor 3")
    await sion("bond contractor task-worker 3")
    assert "settled" in (await sion(f"task submit contractor {task}", output)).out


async def test_a_check_needs_its_verifiers_attestation(sion, output, tmp_path):
    (check := tmp_path / "check").mkdir()
    (check / "cases.txt").write_text("5|2 3")
    post = "task post alice 5 --worker contractor --verifiers bob"
    assert "nobody would run" in (await sion(f"{post} --check", check, code=1)).err
    post += " --must-attest bob --check"
    assert "has no check.sh" in (await sion(post, check, code=1)).err
    (check / "check.sh").write_text("exit 0")
    task = (await sion(post, check)).id_of("task")
    assert (await shown(sion, task))["check"]

    early = await sion(f"task submit contractor {task}", output, code=1)
    digest = bundle_root(output.read_bytes()).hex()
    assert early.out == ""
    assert f"paid only with 1 attestation of its output, {digest}" in early.err
    assert (
        "not among the verifiers" in (await sion(f"task attest carol {task} {digest}", code=1)).err
    )
    assert (
        "`sion bond bob verifier USD`"
        in (await sion(f"task attest bob {task} {digest}", code=1)).err
    )
    await sion("bond bob verifier 10")
    await sion("advance 48")
    attested = await sion(f"task attest bob {task} {digest}")
    assert attested.lines[0] == (
        f'bob signs: Publish the claim "the output for task {task[:8]} passes" '
        "(task.attestation/v1), valid for 1952 Pulses, resting on 3 assumptions and 0 other "
        "claims. Fee 0.0011 USD; valid until Pulse 68."
    )
    attestation = attested.id_of("claim")
    await sion(f"task submit contractor {task} --attestations {attestation[:8]}", output)


async def test_an_agents_escrow_keeps_to_its_charter_and_returns_to_its_backer(sion, output):
    await sion("agent register alice lead --payees contractor --max-payment 10 --funding 100")
    await sion("faucet lead 50")
    for options, reason in (
        ("3 --agent lead", "payee not allowed"),
        ("11 --agent lead --worker contractor", "payment 11 above per-payment limit 10"),
        ("3 --worker contractor", "an agent's own balance goes only to"),
    ):
        assert reason in (await sion(f"task post lead {options}", code=1)).out
    task = (await sion("task post lead 3 --agent lead --worker contractor")).id_of("task")
    assert "only its worker may cancel" in (await sion(f"task cancel alice {task}", code=1)).out
    cancelled = await sion(f"task cancel contractor {task}")
    assert f"Done: task {task[:8]} cancelled: 3 USD refunded to alice; fee" in cancelled.out
    assert "97 USD left" in (await sion("agent show lead")).out


async def test_above_the_threshold_a_task_takes_the_charters_policy(sion, output):
    await sion("agent register alice lead --evidence-above 5 --evidence-adjudicators carol")
    await sion("faucet lead 1")
    post = "task post lead 6 --agent lead --worker contractor"
    assert "add --adjudicator" in (await sion(post, code=1)).err
    task = (await sion(f"{post} --adjudicator carol")).id_of("task")
    await sion(f"task submit contractor {task}", output)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_spec_is_the_same_however_it_was_saved(sion, tmp_path, encoding):
    (spec := tmp_path / "spec.md").write_text("Café\r\nau lait \r\n", encoding)
    task = (await sion("task post alice 1 --spec", spec)).id_of("task")
    assert (await shown(sion, task))["spec"] == Spec("Café\nau lait").digest.hex()
    assert "description  Café\\nau lait" in (await sion(f"task show {task}")).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("0", "above zero"),
        ("1 --must-attest bob", "must be among the task's verifiers"),
        ("1 --verifiers bob --min-attestations 2", "2 attestations cannot come from 1"),
        ("1 --verifiers bob --worker bob", "cannot also be one of its verifiers"),
        ("1 --worker bobb", "bob"),
        ("1 --requires abcd", "there is no claim abcd"),
        ("1 --reliance 0", "reliance in Pulses must be from 1"),
        ("1 --spec missing/spec.md", "there is no file missing/spec.md"),
    ],
)
async def test_a_bad_posting_costs_nothing(sion, options, message):
    assert message in (await sion(f"task post alice {options}", code=1)).err
    assert (await sion("balance alice")).lines == ["100000 USD"]


async def test_a_falsified_result_shows_and_its_broken_bond_costs_no_more_fees(sion, output):
    post = "task post alice 5 --worker contractor --adjudicator carol"
    task, later = [(await sion(post)).id_of("task") for _ in range(2)]
    assert (await shown(sion, task))["result_status"] is None
    result = (await sion(f"task submit contractor {task}", output)).id_of("claim")
    assert "proven false" not in (await sion(f"task show {task}")).out
    challenged = await sion(f"challenge alice {result} task-worker 1")
    await sion(f"rule carol {challenged.id_of('challenge')} --upheld")

    assert (await shown(sion, task))["result_status"] == "Falsified"
    assert "its result has since been proven false" in (await sion(f"task show {task}")).out
    for command in (f"task submit contractor {later} {output}", "bond contractor task-worker 1"):
        refused = await sion(command, code=1)
        assert (refused.out, "work from another account" in refused.err) == ("", True)


async def test_a_task_that_no_result_could_settle_takes_no_escrow(sion, output):
    for options, cause in {
        "--detection 0": "a detection of 0",
        "--adjudicator carol --worker carol": "rule on its own claim",
        "--adjudicator carol --verifiers carol,bob --must-attest carol": "rule on its own claim",
        "--adjudicator carol --verifiers carol,bob --min-attestations 2": "rule on its own claim",
        "--adjudicator bob": "`sion bond bob adjudicator USD --class adjudicator`",
    }.items():
        refused = await sion(f"task post alice 1 {options}", code=1)
        assert (refused.out, cause in refused.err) == ("", True), options
    await sion("task post alice 1 --adjudicator carol --verifiers carol,bob --min-attestations 1")
    assert (await sion("task post alice 100 --adjudicator carol")).err == ""
    assert (
        "holds 202 USD; it holds 200" in (await sion("task post alice 101 --adjudicator carol")).err
    )


async def test_a_charters_kappa_does_not_silently_replace_the_posters(sion, output):
    await sion("agent register alice lead --evidence-above 2 --evidence-adjudicators carol")
    await sion("faucet lead 1")
    post = "task post lead 5 --worker contractor --agent lead --adjudicator carol"
    assert "the charter sets kappa" in (await sion(f"{post} --kappa 5", code=1)).err
    await sion(f"{post} --kappa 2")


async def test_a_mistyped_path_is_not_taken_for_the_spec(sion, tmp_path):
    for path in ("./spec", "../a/spec", "~/spec", "specs/sum.tex", r"C:\spec", "a.rst", tmp_path):
        assert "there is no file" in (await sion("task post alice 1 --spec", path, code=1)).err
    for text in ("and/or", "https://example.org/a.md", "Fix ./build", "1/2.5"):
        task = (await sion("task post alice 1 --spec", text)).id_of("task")
        assert (await shown(sion, task))["description"] == text


async def test_a_spec_file_reads_the_same_with_any_line_ends_and_is_not_empty(sion, tmp_path):
    (spec := tmp_path / "spec").write_bytes(b"one\rtwo\r\nthree\n")
    task = (await sion("task post alice 1 --spec", spec)).id_of("task")
    assert (await shown(sion, task))["description"] == "one\ntwo\nthree"
    spec.write_bytes(b"\r\n")
    assert "is empty" in (await sion("task post alice 1 --spec", spec, code=1)).err
