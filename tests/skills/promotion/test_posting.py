import asyncio
import json
import shutil

from aiohttp import web
from aiohttp.test_utils import TestServer

from sion.skills.bundles import Bundle
from sion.skills.evaluation.sets import EvalSet
from sion.skills.promotion.evidence import find_bounty
from tests.skills.cases import EXAMPLES
from tests.skills.promotion.rigs import EVALS, FAILING


async def test_a_bounty_fixes_the_release_the_set_and_the_cases(contest, client):
    for flag, cases, passes_min in (
        ("", ("basic", "stranger"), 2),
        ("--pass ' stranger'", ("stranger",), 1),
        ("--pass 1", ("basic", "stranger"), 1),
    ):
        spec = (await find_bounty(client, await contest.post(f"--verifiers vera {flag}"))).spec
        assert (spec.release.hex(), spec.evaluation) == (
            contest.release,
            EvalSet.read(EVALS).digest,
        )
        assert (spec.cases, spec.passes_min) == (cases, passes_min)


async def test_the_same_bounty_can_be_posted_again_later(contest, client):
    first = await contest.post()
    await client.advance(10)
    assert await contest.post() != first


async def test_a_bounty_that_nobody_could_win_is_not_posted(contest):
    brief = await contest.vouch("--valid-for 100")
    for_others = await contest.vouch(evals=EXAMPLES / "refunds-held-out.json")
    sound = await contest.vouch()
    before = await contest.events()
    for flags, words in (
        ("--pass 3", "the set has no case '3'; give --pass the ids of cases, or a number"),
        ("--pass basic,Stranger", "the set has no case 'Stranger'"),
        ("--min-attestations 2", "2 attestations"),
        ("--worker vera", "cannot also be one of its verifiers"),
        ("--deadline 0", "--deadline"),
        ("--reliance 0", "--reliance"),
        ("--reliance 99999999", "--deadline and --reliance are at most"),
        (f"--requires {brief}", "too soon for a result to rest on it"),
        (f"--requires {for_others}", "vouches for another set than --evals"),
        (f"--requires {sound} --amount 23", "can back 45 USD, and 46 USD is required"),
    ):
        assert words in await contest.post(f"--verifiers vera {flags}", code=1), flags
        assert await contest.events() == before, flags


async def test_nothing_is_paid_without_the_one_who_must_attest(contest, sion):
    task, version = await contest.post("--verifiers vera --must-attest victor"), contest.version()
    vera = await contest.verify("vera", task, version)
    assert "is paid only with" in await contest.submit(task, version, vera, code=1)

    root = Bundle.read(version).root.hex()
    read = (await sion(f"task attest victor {task} {root}")).id_of("claim")
    await contest.submit(task, version, vera, read)


async def test_anyone_can_read_what_a_bounty_asks(contest, sion, tmp_path):
    (evals := tmp_path / "set.json").write_text(EVALS.read_text().replace('"basic"', r'"\u009b"'))
    task = await contest.post(f"--verifiers vera --pass 1 --evals {evals}")
    assert (await sion(f"task show {task}")).lines[-3:] == [
        f"to improve      release {contest.release}",
        r"to pass         1 of \u009b, stranger",
        f"evaluation set  {EvalSet.read(evals).digest.hex()}",
    ]
    printed = (await sion(f"task show {task} --json")).out
    assert printed.isascii()
    assert json.loads(printed)["bounty"]["cases"] == ["\x9b", "stranger"]


async def test_a_poster_elsewhere_gets_the_files_as_an_installer_does(contest, sion_home):
    async def serve(request):
        return web.Response(body=(await asyncio.to_thread(Bundle.read, FAILING)).data)

    (app := web.Application()).router.add_get("/", serve)
    async with TestServer(app, host="127.0.0.1") as server:
        await contest.publish(FAILING, 1, f"--locator {server.make_url('/')}")
        shutil.rmtree(sion_home / "skills" / "bundles")
        assert "--allow-private" in await contest.post(code=1)
        await contest.post(f"--verifiers vera --allow-private 127.0.0.1:{server.port}")
