import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from sion.client import USD
from sion.client.answers import event_of
from sion.crypto.bundle import bundle_root
from sion.ledger.deals import DealClosed
from tests.actors import ALICE, BOB
from tests.commands import SION
from tests.storage.rigs import eventually, reaches, some_data

DATA = some_data(100_000)
TERMS = "--price 0.5 --rounds 6"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.bin").write_bytes(DATA)
    return tmp_path / "data.bin"


@asynccontextmanager
async def serving(log, *options):
    """Bob's provider as a process, and its URL. It is killed at the end."""
    command = [*SION, "storage", "serve", "bob", "--allow-local", "--listen", "127.0.0.1:0"]
    with log.open("w") as output:
        process = subprocess.Popen([*command, *options], stdout=output, stderr=output)  # noqa: ASYNC220
    try:
        await eventually(lambda: "listening on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process, log.read_text().split("listening on ")[1].split()[0]
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text()


async def shares(client):
    """What the one deal paid, in USD: to its provider, to its client and to the treasury."""
    events = (await client.events(0, 1000, ALICE.account)).events
    (closed,) = (event for event in map(event_of, events) if isinstance(event, DealClosed))
    settled = sum(event_of(each).amount for each in events if each.kind == "storage.settled")
    return [each / USD for each in (settled + closed.to_provider, closed.refund, closed.forfeited)]


async def test_a_provider_that_is_killed_twice_proves_every_round(sion, client, file, sion_home):
    log = file.with_name("log")
    async with serving(log):
        await sion("advance 11")
        posted = await sion(f"storage post alice data.bin {TERMS} --local")
        deal = posted.id_of("deal")
        await reaches(client, deal, start=16, end=112)
    file.unlink()
    await sion("advance 5")
    async with serving(log):
        await reaches(client, deal, proven=1)
    async with serving(log, "--pulses", "96") as (process, url):
        for number in range(2, 7):
            await client.advance(16)
            await reaches(client, deal, proven=number)
        fetching = f"{deal[:8]} --from {url} --output data.bin"
        assert "403" in (await sion(f"storage fetch carol {fetching}", code=1)).err
        await sion(f"storage fetch alice {fetching}")
        assert "--force" in (await sion(f"storage fetch alice {fetching}", code=1)).err
        await sion(f"storage fetch alice {fetching} --force")
        assert file.read_bytes() == DATA
        await client.advance(16)
        assert await asyncio.to_thread(process.wait, 30) == 0
    assert await shares(client) == [6, 0, 0]
    assert 2.95 * USD < (await client.account(BOB.account)).balance - 100_000 * USD < 3 * USD
    assert list(sion_home.glob("storage/*/*/deals/*")) == []


@pytest.mark.parametrize(
    ("proven", "closes_at", "expected"), [(1, 80, [0.5, 2.5, 3]), (4, 112, [4, 1, 1])]
)
async def test_a_provider_that_loses_its_data_forfeits_its_collateral(
    sion, client, file, sion_home, proven, closes_at, expected
):
    log = file.with_name("log")
    await sion("advance 11")
    async with serving(log) as (process, _):
        posting = f"storage post alice data.bin {TERMS} --provider bob --collateral 3 --local"
        deal = (await sion(posting)).id_of("deal")
        await reaches(client, deal, start=16)
        for number in range(proven):
            await client.advance(16 if number else 5)
            await reaches(client, deal, collected=number + 1)
        shutil.rmtree(next(sion_home.glob(f"storage/*/*/deals/{deal}")))
        await client.advance(16)
        await eventually(lambda: f"sent no proof of round {proven}" in log.read_text())
        await client.advance(closes_at - 1 - (await client.status()).pulse)
        await sion(f"storage close alice {deal}", code=1)
        await sion("advance 1")
        if closes_at < 112:
            await sion(f"storage close alice {deal}")
        await reaches(client, deal, status="Closed")
        process.terminate()
        assert await asyncio.to_thread(process.wait, 30) == 0
    assert await shares(client) == expected
    assert f"forfeited   {expected[2]} USD" in (await sion(f"storage show {deal}")).lines
    assert "Failed" not in log.read_text()


async def test_a_deal_by_hand(sion, client, file, sion_home):
    prepared = json.loads((await sion("storage prepare data.bin --json")).out)
    assert prepared == {"root": bundle_root(DATA).hex(), "leaves": 25, "bytes": 100_000}
    deal = (await sion(f"storage post alice data.bin {TERMS} --provider bob")).id_of("deal")
    assert (await sion("storage deals --open")).id_of("deal") == deal
    terms = json.loads((await sion(f"storage show {deal} --json")).out)["terms"]
    defaults = [terms[key] for key in ("round_length", "challenges", "accept_by", "collateral_usd")]
    assert defaults == [16, 4, 200, "0"]

    assert "for bob alone" in (await sion(f"storage accept carol {deal}", code=1)).err
    file.with_name("other").write_bytes(b"other")
    wrong = await sion(f"storage accept bob {deal} --file other", code=1)
    assert "nothing was signed" in wrong.err
    await sion(f"storage accept bob {deal}")
    assert json.loads((await sion("storage deals --open --json")).out) == []
    assert "awaits a proof" in (await sion("storage prove bob")).out

    await sion("advance 8")
    next(sion_home.glob(f"storage/*/*/deals/{deal}/data")).write_bytes(bytes(len(DATA)))
    damaged = await sion("storage prove bob", code=1)
    assert (damaged.out, "its data is damaged at leaf" in damaged.err) == ("", True)
    assert "signs" not in (await sion(f"storage accept bob {deal} --file data.bin")).out
    await sion("storage prove bob")
    assert "0.5 USD paid to bob" in (await sion(f"storage settle bob {deal}")).out
    await sion("advance 96")
    assert "freed the data" in (await sion(f"storage close bob {deal}")).out
    assert await shares(client) == [0.5, 2.5, 0]


async def test_a_local_locator_from_another_home_needs_allow_local(sion, file, monkeypatch):
    deal = (await sion(f"storage post alice data.bin {TERMS} --local")).id_of("deal")
    monkeypatch.setenv("SION_HOME", str(file.with_name("bobs-home")))
    assert "--allow-local" in (await sion(f"storage accept bob {deal}", code=1)).err
    assert "--allow-local" in (await sion("storage serve bob --pulses 0")).out
    await sion(f"storage accept bob {deal} --allow-local")


async def test_an_agent_posts_within_its_charter(sion, file):
    await sion("agent register alice keeper --payees bob --max-payment 3 --lattice-only")
    await sion("faucet keeper 1")
    posting = "storage post keeper data.bin --price 0.5 --agent keeper --local --provider"
    assert "Failed" in (await sion(f"{posting} carol --rounds 6", code=1)).out
    assert "Failed" in (await sion(f"{posting} bob --rounds 7", code=1)).out
    deal = (await sion(f"{posting} bob --rounds 6")).id_of("deal")
    assert "3 USD refunded to alice" in (await sion(f"storage close alice {deal}")).out


async def test_an_escrow_above_the_threshold_takes_evidence(sion, file):
    await sion("bond carol adjudicator 500 --class adjudicator")
    await sion("bond alice audits 100")
    await sion("agent register alice keeper --evidence-above 2 --evidence-adjudicators carol")
    await sion("faucet keeper 1")
    issued = await sion(f"claim issue alice {BOB.account.hex()} --bond audits --adjudicator carol")
    posting = f"storage post keeper data.bin {TERMS} --agent keeper --provider bob --local"
    assert "evidence" in (await sion(posting, code=1)).out
    assert (await sion(f"{posting} --evidence {issued.id_of('claim')[:8]}")).id_of("deal")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"missing {TERMS}", "No such file"),
        (f". {TERMS}", "not a regular file"),
        ("data.bin --price 0 --rounds 6", "above zero"),
        ("data.bin --price 1 --rounds -1", "rounds must be"),
        (f"data.bin {TERMS} --round-length 12", "multiple of 8"),
        (f"data.bin {TERMS} --challenges 17", "from 1 to 16"),
        (f"data.bin {TERMS} --collateral 0", "needs collateral"),
        (f"data.bin {TERMS} --accept-within 0", "at least 1"),
        (f"data.bin {TERMS} --locator data.bin", "not an http"),
    ],
)
async def test_bad_terms_are_refused_before_signing(sion, file, arguments, cause):
    printed = await sion(f"storage post alice {arguments}", code=1)
    assert cause in printed.err
    assert printed.out == ""
