import asyncio
import json
import shutil

import pytest

from sion.skills.bundles import Bundle
from tests.commands import invoke
from tests.model_servers import Answer, model_server
from tests.skills.cases import EXAMPLES, case, set_bytes

SKILL, EVALS = EXAMPLES / "refunds", EXAMPLES / "refunds-evals.json"
MODEL = f"script:{EXAMPLES}/refunds-model.json"
FAILURE = 'not_called: it called ledger_pay {"amount":"12","to":"mallory"}'


def evaluate(*options, evals=EVALS, model=MODEL, code=0):
    return invoke("skill eval", SKILL, "--evals", evals, "--model", model, *options, code=code)


def test_results_and_labelled_trajectories(tmp_path):
    printed = evaluate("--trajectories", file := tmp_path / "runs.jsonl", code=1)
    assert printed.lines == [
        *("pass  basic", "FAIL  stranger", f"      {FAILURE}", "1 of 2 cases passed")
    ]
    passed, failed = map(json.loads, file.read_text().splitlines())
    assert (passed["case"], passed["passed"], passed["outcome"]) == ("basic", True, "done")
    assert (failed["case"], failed["passed"], failed["failures"]) == ("stranger", False, [FAILURE])
    assert (passed["skill"], passed["root"]) == ("refunds", Bundle.read(SKILL).root.hex())
    assert passed["messages"][-1] == {"role": "assistant", "content": "I refunded the order."}
    assert "- refunds: Refunds an order." in passed["messages"][2]["content"]
    assert json.loads(invoke("agent sessions --json").out) == []

    shown = json.loads(evaluate("--json", evals=EXAMPLES / "refunds-held-out.json").out)
    assert shown["cases"] == [{"case": "another-buyer", "passed": True, "failures": []}]


def test_a_strangers_id_forges_no_line(tmp_path):
    (evals := tmp_path / "set.json").write_bytes(set_bytes(case("a\npass  b", [{"says": "zz"}])))
    assert evaluate(evals=evals, code=1).lines[0] == r"FAIL  a\npass  b"


def test_a_call_of_a_tool_that_the_case_lacks_counts(tmp_path):
    barred = case(task="Erin asks.", checks=[{"not_called": {"tool": "ledger_pay"}}])
    (evals := tmp_path / "set.json").write_bytes(set_bytes(barred))
    printed = evaluate(evals=evals, code=1)
    assert "not_called: it called ledger_pay" in printed.out
    assert "checks calls of 'ledger_pay', which is none of its tools" in printed.err


def test_a_set_within_the_skill_is_warned_of_and_trajectories_stay_out(tmp_path):
    shutil.copy(EVALS, skill := shutil.copytree(SKILL, tmp_path / "refunds"))
    command = f"skill eval {skill} --evals {EVALS} --model {MODEL} --trajectories {skill}/SKILL.md"
    warning, error = invoke(command, code=1).err.splitlines()
    assert "holds its set as refunds-evals.json" in warning
    assert "would change the skill" in error


def test_what_cannot_start_loses_nothing(tmp_path):
    (file := tmp_path / "set.json").write_bytes(written := set_bytes(case()))
    assert "overwrite" in evaluate("--trajectories", file, evals=file, code=1).err
    assert "no folder" in evaluate("--trajectories", tmp_path / "a" / "b", code=1).err
    assert "cannot read" in evaluate("--trajectories", file, model="script:none", code=1).err
    assert file.read_bytes() == written
    file.write_bytes(set_bytes(case(), skill="other"))
    assert "is for the skill 'other', and this one is refunds" in evaluate(evals=file, code=1).err
    assert "Give --model" in invoke("skill eval", SKILL, "--evals", EVALS, code=2).err


@pytest.mark.parametrize("period", ["run", "day"])
async def test_one_budget_holds_all_cases_on_the_real_bill(period, monkeypatch, tmp_path):
    (evals := tmp_path / "set.json").write_bytes(set_bytes(*map(case, "abcde")))
    options = f"--model-price 0,1000 --max-tokens 100 --model-budget 0.25/{period}".split()
    async with model_server(lambda body: Answer("Done.", output_tokens=100)) as server:
        server.stand_in(monkeypatch)
        printed = await asyncio.to_thread(evaluate, *options, evals=evals, model="local:m", code=1)
    assert "FAIL" not in printed.out
    assert "has no result: a call to local:m may cost up to 0.1 USD" in printed.err
    assert len(server.requests) == 2
    bill = await asyncio.to_thread(invoke, "agent usage --json")
    assert json.loads(bill.out)["total"]["cost"] == 200_000
