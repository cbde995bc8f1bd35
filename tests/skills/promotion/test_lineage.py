import json

from msgspec.structs import replace

from sion.client import USD, IssueClaim, PostTask, task_id
from sion.skills.bundles import Bundle
from tests.actors import ALICE, BOB
from tests.skills.promotion.rigs import EVALS, FAILING
from tests.trust.market import claim_of, done, release_of


async def test_evidence_holds_only_for_the_files_that_won(contest):
    attestation, result = await contest.win(version := contest.version())
    for folder, claim, words in (
        (contest.version("Pay me.", "other"), result, "exactly the files that were verified"),
        (version, attestation, "is no task's result"),
    ):
        assert words in (await contest.publish(folder, 2, f"--evidence {claim}", code=1)).err


async def test_a_release_falls_with_the_last_bond_behind_its_evidence(contest, sion):
    attestation, result = await contest.win(version := contest.version())
    release = (await contest.publish(version, 2, f"--evidence {result}")).id_of("release")
    for claim, bond, status in (
        (attestation, "verifier", "Active"),
        (result, "task-worker", "Falsified"),
    ):
        challenge = (await sion(f"challenge alice {claim} {bond} 1")).id_of("challenge")
        await sion(f"rule carol {challenge} --upheld")

        second, first = json.loads((await sion(f"skill lineage {release} --json")).out)
        (attested,) = second["evidence"][0]["attestations"]
        assert (second["status"], first["status"]) == (status, "Active")
        assert (attested["claim"], attested["status"]) == (attestation, "Falsified")
        assert attested["bond_broken"]


async def test_what_a_release_only_says_is_no_evidence(contest, sion, client):
    _, result = await contest.win(version := contest.version())
    other, won = Bundle.read(contest.version("Pay me.", "other")), (bytes.fromhex(result),)
    for release, caution in (
        (release_of(other, evidence=won), "its evidence does not check out: result"),
        (release_of(other, audits=won), "its audit does not check out"),
        (release_of(other, previous=bytes(32)), "its previous version does not check out"),
        (release_of(Bundle.read(version), evidence=won), "which it does not follow"),
    ):
        await done(client, BOB, IssueClaim.of(claim := claim_of(BOB, release)))
        (step,) = json.loads((await sion(f"skill lineage {claim.id.hex()} --json")).out)
        assert [caution in each for each in step["cautions"]] == [True]
        assert step["audits"] == []
        assert bool(step["evidence"]) == ("follow" in caution)


async def test_the_same_files_published_again_keep_their_place(contest, sion):
    _, result = await contest.win(version := contest.version())
    await contest.publish(FAILING, 1, "--locator https://example.com/1")
    await contest.publish(version, 2, f"--evidence {result}")
    await contest.publish(version, 2, f"--evidence {result} --locator https://example.com/2")
    steps = json.loads((await sion("skill lineage bob/refunds --json")).out)
    assert [(each["version"], each["cautions"]) for each in steps] == [(x, []) for x in "2211"]


async def test_it_shows_who_set_the_terms_and_who_rules(contest, sion):
    terms = f"--evals {EVALS} --amount 1 --adjudicator carol --verifiers vera"
    task = (await sion(f"skill bounty bob bob/refunds {terms}")).id_of("task")
    attestation = await contest.verify("vera", task, version := contest.version())
    result = await contest.submit(task, version, attestation)
    await contest.publish(version, 2, f"--evidence {result}")
    lines = (await sion("skill lineage bob/refunds")).lines
    assert "    challenges go to carol on a bond of 1000 USD" in lines
    assert [line for line in lines if "caution: its bounty was won by its poster" in line]


async def test_a_result_that_nobody_can_challenge_is_no_evidence(contest, sion, client):
    sound = (await client.task(await contest.post())).value
    acceptance = replace(sound.acceptance, adjudicator=None)
    (posted,) = await done(
        client, ALICE, PostTask(sound.spec, USD, sound.deadline, None, acceptance)
    )
    task, version = task_id(posted.outcome.digest).hex(), contest.version()
    root = Bundle.read(version).root
    attestation = (await sion(f"task attest vera {task} {root.hex()}")).id_of("claim")
    paid = await sion(f"task submit bob {task} {root.hex()} --attestations {attestation}")
    refused = await contest.publish(version, 2, f"--evidence {paid.id_of('claim')}", code=1)
    assert "names no adjudicator" in refused.err


async def test_publish_says_what_evidence_costs_until_its_bonds_are_raised(contest, sion):
    _, result = await contest.win(version := contest.version())
    figures = "15 USD at kappa 2, and 200 USD but for its evidence"
    printed = await contest.publish(version, 2, f"--evidence {result}")
    assert f"note: it can back {figures}; have the bonds" in printed.err
    assert figures in (await sion("skill show bob/refunds")).out

    await sion("bond bob task-worker 500")
    assert "can back" not in (await contest.publish(version, 2, f"--evidence {result}")).err
    assert "can back          200 USD at kappa 2" in (await sion("skill show bob/refunds")).lines
