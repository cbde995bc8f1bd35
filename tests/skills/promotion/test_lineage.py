import json

from sion.client import IssueClaim
from sion.skills.bundles import Bundle
from tests.actors import BOB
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
