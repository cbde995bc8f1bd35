"""Records, listings and finding, from the command line."""

import json
import re

import pytest

PRICES = "--per-1k-input 0.003 --per-1k-output 0.015"


@pytest.fixture
async def helper(sion):
    return (await sion("agent register alice helper --card 'Writes code.'")).id_of("agent")


async def test_trust_falls_with_an_upheld_challenge(sion, tmp_path):
    (tmp_path / "out").write_text("done")
    await sion("bond carol adjudicator 500 --class adjudicator")
    await sion("bond bob task-worker 20")
    task = (await sion("task post alice 5 --worker bob --adjudicator carol")).id_of("task")
    result = (await sion("task submit bob", task, tmp_path / "out")).id_of("claim")
    shown = (await sion("agent record bob")).out
    assert re.search(r"delivered +1\nearned +5 USD\n(.*\n)*trust +0.25\n", shown)

    challenge = (await sion("challenge alice", result, "task-worker", 1)).id_of("challenge")
    await sion("rule carol --upheld", challenge)
    record = json.loads((await sion("agent record bob --json")).out)
    assert (record["delivered"], record["failed"], record["trust"]) == (1, 1, 0)


async def test_an_attested_listing_is_shown_and_found(sion, helper, tmp_path):
    file = tmp_path / "attestation.json"
    key = (await sion("agent rent platform lab")).out.split()[1]
    made = await sion(f"agent rent attest alice helper {PRICES} --platform lab", file)
    measurement = made.out.split()[-1]
    file.write_text(file.read_text().replace("\n", "\r\n"), "utf-16")
    publish = f"agent rent publish alice {helper[:8]} --name Sum --attestation {file}"
    refused = await sion(f"{publish} {PRICES} --unit 1", code=1)
    assert ("attests other terms" in refused.err, refused.out) == (True, "")
    for _ in range(2):
        await sion(f"{publish} {PRICES} --description", "Summarizes reports.\x1b[2J\nscore 1")

    unnamed = (await sion("agent rent show alice sum")).out
    assert "simulated, and not accepted" in unnamed
    assert r"reports.\u001b[2J\nscore 1" in unnamed
    named = await sion("agent rent show alice sum --simulated-platform", key)
    assert "checks out on a simulated platform, which protects nothing; its measure" in named.out
    show = "agent rent show alice sum --simulated-platform lab --json --measurement"
    shown = json.loads((await sion(show, measurement.upper())).out)
    assert (shown["enclave"]["accepted"], shown["enclave"]["simulated"]) == (True, True)
    assert "not a trusted one" in (await sion(show, "00" * 48, code=1)).err

    assert "No offer fits" in (await sion("agent find summarize --enclave")).out
    for candidates in ("", "--listing alice/sum --agent helper=summarizes"):
        found = await sion(f"agent find summarize --enclave --simulated-platform lab {candidates}")
        assert re.fullmatch(r"alice/sum: score [\d.]+, fit [\d.]+, trust 0", found.lines[0])
        assert (len(found.lines), "\x1b" in found.out) == (7, False)
        assert "simulated" in found.lines[-1]
    assert "No offer" in (await sion("agent find summarize --max-per-1k-output 0.014")).out

    await sion("agent rent withdraw alice sum")
    assert "withdrawn" in (await sion("agent rent show alice sum", code=1)).err


async def test_named_candidates_are_all_that_is_ranked(sion, helper):
    await sion("agent register alice other --card 'Writes more code.'")
    (match,) = json.loads((await sion("agent find code --json --agent", helper)).out)
    assert (match["agent"], match["score"], match["fit"], match["trust"]) == (helper, 0.5, 1, 0)
    assert json.loads((await sion("agent record --json", helper[:6])).out) == match["record"]
    await sion("agent revoke alice helper")
    left_out = await sion("agent find code --json --agent helper=code")
    assert (json.loads(left_out.out), "it is revoked" in left_out.err) == ([], True)


async def test_mistakes_name_their_cause(sion, helper, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    await sion("agent rent platform lab")
    publish = f"agent rent publish alice helper {PRICES} --name"
    for command, cause in (
        (f"agent rent publish bob helper {PRICES} --name a", "its backer can list it"),
        (f"{publish} a/b", "cannot name a listing"),
        (f"{publish} a --unit 0", "above zero"),
        (f"{publish} a --valid-for 2000000", "--valid-for"),
        (f"{publish} a --description {'x' * 2049}", "shorten it to 2048"),
        (f"{publish} a --attestation {notes}", "is not an attestation"),
        (f"agent rent attest alice helper {notes} {PRICES} --platform lab", "something else"),
        ("agent rent show alice a", "has no listing named a"),
        ("agent rent show alice a --measurement 12", "96 hex digits"),
        ("agent find ' '", "in a few words"),
        ("agent find a --listing alice", "OWNER/NAME"),
        ("agent find a --agent bob=x", "bob is not an agent"),
        ("agent record nobody", "no wallet named"),
    ):
        assert cause in (await sion(command, code=1)).err
    assert notes.read_text() == "mine"


async def test_being_hired_by_ones_own_subagents_builds_no_record(sion, helper, tmp_path):
    (tmp_path / "out").write_text("done")
    await sion("faucet helper 30")
    await sion("bond helper task-worker 20")
    await sion("agent spawn helper helper --prefix child --gas 2 --may-spawn")
    await sion("agent spawn child-1 child-1 --prefix grandchild --gas 1 --budget 2")
    await sion("agent register bob stranger")
    await sion("faucet stranger 1")
    for poster, delivered in (("child-1", 0), ("grandchild-1", 0), ("stranger", 1)):
        task = (await sion(f"task post {poster} 1 --worker helper --agent {poster}")).id_of("task")
        await sion("task submit helper", task, tmp_path / "out")
        assert json.loads((await sion("agent record helper --json")).out)["delivered"] == delivered


async def test_what_is_printed_can_be_typed_back(sion, helper):
    published = await sion(f"agent rent publish alice helper --name code {PRICES}")
    assert helper in (await sion("agent rent show", published.lines[-2].split()[1])).out
    assert "OWNER NAME" in (await sion("agent rent show alice", code=2)).err
    account = json.loads((await sion("agent record helper --json")).out)["agent"]
    assert helper in (await sion("agent find code --agent", account)).out
    assert "there is no agent" in (await sion("agent find code --agent", "0" * 64, code=1)).err


async def test_a_bad_attestation_file_is_refused_with_its_fault(sion, helper, tmp_path):
    (file := tmp_path / "attestation.json").write_text('{"platform": "simulated"}')
    publish = f"agent rent publish alice helper --name code {PRICES} --attestation"
    assert "missing required field `report`" in (await sion(publish, file, code=1)).err
