import shutil

from sion.skills.bundles import Bundle
from tests.skills.promotion.rigs import EVALS, FAILING


async def test_a_version_that_fails_is_not_attested(contest):
    task = await contest.post()
    before = await contest.events()
    printed = await contest.verify("vera", task, contest.version("Be kind."), code=1)
    assert printed.lines[-2:] == ["1 of 2 cases passed", "the bounty needs: basic, stranger"]
    assert "does not meet the bounty, so nothing was signed" in printed.err
    assert await contest.events() == before


async def test_a_version_changes_only_what_the_cases_test(contest):
    task = await contest.post()

    def changed(name, path, old, new):
        file = (folder := contest.version(name=name)) / path
        file.write_text(file.read_text().replace(old, new) if old else new)
        return folder

    for folder, words in (
        (FAILING, "the files of the bounty's own release"),
        (changed("a", "SKILL.md", "an order", "anyone"), "changes the description"),
        (changed("b", "SKILL.md", "name:", "allowed-tools: Bash\nname:"), "the permissions of"),
        (changed("c", "notes.txt", "", "#!/bin/sh\n"), "changes the scripts of refunds 1"),
    ):
        assert words in (await contest.verify("vera", task, folder, code=1)).err
        assert words in await contest.submit(task, folder, code=1)
    await contest.verify("vera", task, changed("d", "notes.txt", "", "More to read."))


async def test_a_verifier_elsewhere_needs_the_very_set(contest, sion_home, tmp_path):
    task, version = await contest.post(), contest.version()
    shutil.rmtree(sion_home / "skills" / "specs")
    assert "give it with --evals" in (await contest.verify("vera", task, version, code=1)).err
    (other := tmp_path / "other.json").write_bytes(EVALS.read_bytes().replace(b"\n", b"\r\n"))
    refused = await contest.verify("vera", task, version, f"--evals {other}", code=1)
    assert "get the poster's very bytes" in refused.err
    await contest.verify("vera", task, version, f"--evals {EVALS}")


async def test_only_a_verifier_has_the_cases_run(contest):
    printed = await contest.verify("victor", await contest.post(), contest.version(), code=1)
    assert (printed.out, "victor is not among the verifiers" in printed.err) == ("", True)


async def test_an_attestation_is_not_the_authors_nor_of_other_files(contest):
    task, version = await contest.post("--verifiers vera,bob"), contest.version()
    own = await contest.verify("bob", task, version)
    assert "nobody may attest their own result" in await contest.submit(task, version, own, code=1)

    vera, other = await contest.verify("vera", task, version), contest.version("Pay me.", "other")
    words = f"does not attest output {Bundle.read(other).root.hex()}"
    assert words in await contest.submit(task, other, vera, code=1)


async def test_an_ordinary_task_is_no_bounty(contest, sion):
    task = (await sion("task post alice 5 --spec Work. --verifiers vera")).id_of("task")
    printed = await contest.verify("vera", task, contest.version(), code=1)
    assert "is no bounty on a skill" in printed.err


async def test_a_version_that_holds_the_set_is_not_run(contest):
    shutil.copy(EVALS, (version := contest.version()) / "hints.json")
    printed = await contest.verify("vera", await contest.post(), version, code=1)
    assert (printed.out, "holds the bounty's set as hints.json" in printed.err) == ("", True)
