import asyncio
import json
import shutil
import signal
from pathlib import Path

import pytest
from msgspec.structs import replace

from sion.agent import Settings
from sion.agent.asking import KillSwitch
from sion.agent.sessions import agents_folder
from sion.profiles.store import Profile, Profiles
from sion.skills.bundles import Bundle, read_files
from sion.skills.sources import own_skills
from tests.commands import SION, ids_in, invoke
from tests.model_servers import Answer, Failure, Stream, in_turn, model_server
from tests.skills.cases import EXAMPLES, KNOWS_WORDS, case, propose, set_bytes, word_cases
from tests.skills.folders import write_skill

AGENT = "a" * 64


@pytest.fixture
def sets(tmp_path):
    """The options for cases alpha to charlie, and for the held-out case delta."""
    (evals := tmp_path / "set.json").write_bytes(
        set_bytes(*word_cases("alpha", "bravo", "charlie"))
    )
    (held_out := tmp_path / "held-out.json").write_bytes(set_bytes(*word_cases("delta")))
    return f"--evals {evals}", f"--held-out {held_out}"


@pytest.fixture
def evolve(tmp_path, scripted, sets):
    """The command for a skill that passes alpha and delta."""
    skill = write_skill(tmp_path, "words", body="+alpha +delta")
    return f"skill evolve {skill} {sets[0]} --model {scripted(*KNOWS_WORDS)}"


def proposal(instructions, **answer):
    return Answer(calls=[("propose_variant", propose(instructions)["input"])], **answer)


def body_of(line, word="draft"):
    said, path = line.split(" ", 1)
    assert said == word
    return Bundle.read(Path(path)).skill.body.strip()


def test_the_example_evolves_into_a_draft_that_passes(sion_home):
    before = read_files(skill := EXAMPLES / "refunds")
    cases = f"--evals {EXAMPLES}/refunds-evals.json --model script:{EXAMPLES}/refunds-model.json"
    printed = invoke(
        f"skill evolve {skill} {cases} --mutator script:{EXAMPLES}/refunds-mutator.json "
        f"--held-out {EXAMPLES}/refunds-held-out.json"
    )
    ids_in(
        printed,
        *("the original: 1 of 2 cases passed, 200 bytes", "  FAIL  stranger", "… not_called: …"),
        "variant 1, of the original: a stranger was paid, so pay nobody",
        "  dropped (lost a case): the original passed what it fails: basic (…)",
        *("variant 2, of the original: …", "  kept: 2 of 2 cases passed, 212 bytes"),
        *("variant 3, of variant 2", "  the mutator proposed nothing"),
        "the best is variant 2: 2 of 2 cases passed, 212 bytes",
        "held out: 1 of 1 case passed, and 1 with the original",
        f"draft {sion_home}/skills/drafts/…/refunds",
    )
    draft = printed.lines[-1].removeprefix("draft ")
    assert invoke(f"skill eval {draft} {cases}").lines[-1] == "2 of 2 cases passed"
    assert read_files(skill) == before
    assert not (sion_home / "agents" / "skills").exists()


def test_a_script_gives_one_proposal_for_each_generation(evolve, scripted):
    say = {"say": "There."}
    mutator = scripted(
        *(propose("+alpha +bravo, at length"), *[say] * 5, propose("+alpha +charlie, at length")),
        *(propose("+alpha +delta"), say, propose("+alpha +bravo, at more length")),
        *({"call": "propose_variant"}, propose("+alpha +bravo"), propose("x" * 50)),
    )
    options = f"--mutator {mutator} --generations 6 --max-bytes 100 --json"
    found = json.loads(invoke(f"{evolve} {options}").out)
    assert [(each["parent"], each["gate"]) for each in found["steps"]] == [
        *((0, None), (1, "lost a case"), (1, "tried before")),
        *((0, "no better"), (1, None), (5, "size")),
    ]
    assert ([each["generation"] for each in found["front"]], found["best"]) == ([5], 5)
    assert Bundle.read(Path(found["draft"])).root.hex() == found["root"]


def test_no_draft_without_a_gain_or_with_a_held_out_loss(evolve, scripted, sets, sion_home):
    printed = invoke(f"{evolve} --mutator {scripted(propose('+alpha and much more'))}")
    assert printed.lines[-1] == "no draft: no variant is better than the original"
    mutator = scripted(propose("+alpha +bravo +delta"), propose("+alpha +bravo +charlie"))
    printed = invoke(f"{evolve} --mutator {mutator} {sets[1]}")
    assert printed.lines[-1].startswith("no draft: variant 2 loses held-out cases: delta (")
    assert not (sion_home / "skills").exists()


def test_a_training_case_cannot_be_held_out(evolve, scripted, tmp_path):
    renamed = word_cases("bravo")[0] | {"id": "other"}
    (held_out := tmp_path / "same.json").write_bytes(set_bytes(case(), renamed))
    printed = invoke(f"{evolve} --mutator {scripted()} --held-out {held_out}", code=1)
    assert "the held-out case 'other' is the same as one in --evals" in printed.err


def test_a_set_within_the_skill_cannot_be_held_out(evolve, scripted, sets, tmp_path):
    shutil.copy(tmp_path / "held-out.json", tmp_path / "words" / "tests.json")
    printed = invoke(f"{evolve} --mutator {scripted()} {sets[1]}", code=1)
    assert "the skill's file tests.json, which the mutator sees" in printed.err


def test_the_mutator_is_held_to_the_token_budget(evolve, scripted, tmp_path):
    (tmp_path / "words" / "long.md").write_text("x" * 30_000)
    limits = "--budget-tokens 6000 --max-tokens 100"
    printed = invoke(f"{evolve} --mutator {scripted(propose('+alpha'))} {limits}", code=1)
    assert printed.lines[0].startswith("the original: 1 of 3 cases passed")
    assert "raise --budget-tokens" in printed.err


@pytest.mark.parametrize("model", ["anthropic:m", "openai-chat:m", "openai-responses:m"])
async def test_what_a_mutator_is_told(model, tmp_path, scripted, sets, monkeypatch):
    skill = write_skill(tmp_path, "words", {"notes.md": "Some notes."}, body="+alpha")
    answers = in_turn(
        *(Answer("Let me think."), Answer(calls=[("propose_variant", {})])),
        *(proposal("+bravo"), proposal("+alpha +bravo")),
    )
    command = f"skill evolve {skill} {' '.join(sets)} --model {scripted(*KNOWS_WORDS)}"
    async with model_server(answers) as server:
        server.stand_in(monkeypatch)
        printed = await asyncio.to_thread(invoke, f"{command} --mutator {model} --generations 2")
    assert (server.refusals, body_of(printed.lines[-1])) == ([], "+alpha +bravo")
    first, _, third, last = map(str, server.requests)
    for told in ("Some notes.", "FAIL  bravo", "it never called bravo", "→ skill_read"):
        assert told in first
    assert "bad input" in third
    assert "dropped (lost a case)" in last
    assert "delta" not in str(server.requests)


async def test_an_outage_keeps_the_best_so_far(evolve, sets, monkeypatch):
    answers = in_turn(proposal("+alpha +bravo"), Failure(401, "No credit."))
    async with model_server(answers) as server:
        server.stand_in(monkeypatch)
        printed = await asyncio.to_thread(invoke, f"{evolve} --mutator local:m {sets[1]}", code=1)
    assert "No credit" in printed.err
    assert body_of(printed.lines[-1], "unchecked") == "+alpha +bravo"


async def test_the_kill_switch_cuts_the_mutator_off(evolve, monkeypatch):
    def answer(body):
        if len(server.requests) == 1:
            return proposal("+alpha +bravo")
        KillSwitch(agents_folder()).set(True)
        return Stream([], "silence")

    async with model_server(answer) as server:
        server.stand_in(monkeypatch)
        printed = await asyncio.to_thread(invoke, f"{evolve} --mutator local:m", code=1)
    assert printed.err.startswith("error: the kill switch is on")
    assert body_of(printed.lines[-1]) == "+alpha +bravo"


async def test_ctrl_c_keeps_the_best_so_far(evolve, monkeypatch):
    def answer(body):
        if len(server.requests) == 1:
            return proposal("+alpha +bravo")
        process.send_signal(signal.SIGINT)
        return Stream([], "silence")

    async with model_server(answer) as server, asyncio.timeout(60):
        server.stand_in(monkeypatch)
        words, pipe = f"{evolve} --mutator local:m".split(), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*SION, *words, stdout=pipe, stderr=pipe)
        out, errors = await process.communicate()
    assert (process.returncode, errors.strip()) == (1, b"Aborted!")
    assert body_of(out.decode().splitlines()[-1]) == "+alpha +bravo"


def add_profile(**settings):
    fields = {"name": "clerk", "wallet": "clerk", "agent": AGENT, "chain": "c" * 64, "node": ""}
    Profiles().save(profile := Profile(**fields, settings=Settings(**settings)), overwrite=True)
    return profile


@pytest.mark.parametrize("old", [None, "Be brief.\n"])
def test_a_profile_changes_only_with_apply_and_can_go_back(old, scripted, sets):
    write_skill(own_skills(AGENT), "words", body="+alpha")
    profile = add_profile(models=(scripted(*KNOWS_WORDS),), instructions=old, web=True)
    assert "no earlier instructions" in invoke("agent evolve clerk --undo", code=1).err
    texts = ("é" * 2049, " ", "Know +bravo too.")
    mutator = scripted(*(propose(text, tool="propose_instructions") for text in texts))
    command = f"agent evolve clerk {sets[0]} --mutator {mutator}"

    lines = invoke(command).lines
    assert lines[0].startswith("the original: 1 of 3 cases passed")
    assert "  dropped (size): it is 4098 bytes, and may be 4096" in lines
    assert Path(lines[-3].removeprefix("draft ")).read_text() == f"{texts[-1]}\n"
    assert Profiles().load("clerk") == profile

    assert json.loads(invoke(f"{command} --apply --json").out)["applied"]
    evolved = replace(profile, settings=replace(profile.settings, instructions=texts[-1]))
    for expected in (evolved, profile, evolved):
        assert Profiles().load("clerk") == expected
        invoke("agent evolve clerk --undo")


def test_a_profiles_draft_is_tried_with_its_skills_and_applied_later(scripted, sets, tmp_path):
    folder = write_skill(tmp_path / "given", "words", body="+alpha").parent
    add_profile(models=(scripted(*KNOWS_WORDS),), skills=(str(folder),))
    mutator = scripted(*(propose(text, tool="propose_instructions") for text in [" ", "+bravo"]))
    printed = invoke(f"agent evolve clerk {sets[0]} --mutator {mutator} --generations 2")
    assert "  dropped (text): its instructions are empty, or are no text" in printed.lines
    assert "the best is variant 2: 2 of 3 cases passed, 6 bytes" in printed.lines
    command = printed.lines[-1].split("`")[1].removeprefix("sion ")
    assert "goes alone" in invoke(f"{command} --undo", code=2).err
    assert json.loads(invoke(f"{command} --json").out)["instructions"] == "+bravo"
    assert json.loads(invoke("agent evolve clerk --undo --json").out)["instructions"] is None


async def test_cases_and_mutator_share_the_profiles_budget(monkeypatch, sets):
    prices = {"model_prices": ("0,1000",), "answer_tokens_max": 100, "run_budget": 450_000}
    add_profile(models=("local:m",), **prices)
    async with model_server(lambda body: Answer("No.", output_tokens=100)) as server:
        server.stand_in(monkeypatch)
        command = f"agent evolve clerk {sets[0]} --mutator local:m"
        assert "0.45 USD a run" in (await asyncio.to_thread(invoke, command, code=1)).err
    bill = await asyncio.to_thread(invoke, "agent usage --json --by profile")
    (group,) = json.loads(bill.out)["groups"]
    assert (group["profile"], group["cost"]) == ("clerk", 400_000)


async def test_instructions_changed_meanwhile_are_not_overwritten(monkeypatch, scripted, sets):
    models = (scripted(*KNOWS_WORDS),)

    def answer(body):
        add_profile(models=models, instructions="Typed meanwhile.")
        return Answer(calls=[("propose_instructions", propose("+alpha")["input"])])

    add_profile(models=models)
    async with model_server(answer) as server:
        server.stand_in(monkeypatch)
        command = f"agent evolve clerk {sets[0]} --mutator local:m --generations 1 --apply"
        assert "changed meanwhile" in (await asyncio.to_thread(invoke, command, code=1)).err
    assert Profiles().load("clerk").settings.instructions == "Typed meanwhile."
