"""Records over HTTP, from a node that has settled 100,000 tasks for 10,000 agents."""

import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import uvloop

from bench import http_load
from bench.http_load import get_all
from bench.timing import Work
from sion.client import (
    USD,
    Acceptance,
    Caveats,
    Child,
    Claim,
    Client,
    IssueClaim,
    KeyPolicy,
    PostBond,
    PostTask,
    Register,
    SettleTask,
    Spawn,
    Wallet,
    agent_id,
    bond_atom,
    parse_usd,
    task_id,
)
from sion.ledger.tasks import RESULT_SCHEMA, WORKER_BOND
from sion.ledger.transactions import BATCH_MAX
from sion.ledger.view import keyless_account
from tests.commands import devnet_process

AGENTS = 10_000
TASKS = 100_000
POSTERS = 50
REQUESTS = 30_000
SEARCHES = 20
ROUTE = "/v1/trust/agents/{account}"
SKILLS = ("summarizes", "translates", "reviews", "writes", "audits")


def in_batches(items):
    return (items[at : at + BATCH_MAX] for at in range(0, len(items), BATCH_MAX))


async def send(client, signer, operations, senders=None):
    """Returns the digests."""
    signed = signer.sign(operations, senders=senders)
    assert {result.outcome.reason for result in await client.submit(signed)} == {None}
    return signed.digests


async def funded(client, policy):
    wallet = Wallet.generate("", policy)
    assert (await client.faucet(wallet.account, 10_000_000 * USD)).ok
    return wallet


async def bonded_agents(client, lead):
    """The accounts of keyless subagents, which lets one signature serve a batch of them."""
    limits = Caveats(USD, AGENTS * USD, 0, 100_000, may_delegate=True)
    registration = Register(lead.account, limits, AGENTS * USD)
    backer = await funded(client, KeyPolicy.DUAL)
    parent = agent_id((await client.send(backer, registration, consenting=[lead])).outcome.digest)
    signer, accounts = await client.signer(lead), []
    for numbers in in_batches(range(AGENTS)):
        caveats = Caveats(USD, USD, 0, 100_000)
        cards = (f"{SKILLS[n % len(SKILLS)]} reports on subject {n}" for n in numbers)
        children = tuple(Child(USD, caveats, fee_money=101 * USD, card=card) for card in cards)
        (digest,) = await send(client, signer, [Spawn(parent, children)])
        spawned = [keyless_account(agent_id(digest, n)) for n in range(len(children))]
        await send(client, signer, [PostBond(WORKER_BOND, 100 * USD)] * len(spawned), spawned)
        accounts += spawned
    return accounts


def result_of(task, worker):
    formula = Acceptance().result_formula(KeyPolicy.DUAL, bond_atom(worker, WORKER_BOND), ())
    return Claim(worker, RESULT_SCHEMA, "", task + bytes(32), formula, 2000, detection_permille=900)


async def settle_tasks(url, rng):
    """Returns the poster and the amount of each account's tasks."""
    async with Client(url, remember=False) as client:
        lead = await funded(client, KeyPolicy.DUAL)
        accounts = await bonded_agents(client, lead)
        signer = await client.signer(lead)
        posters = [
            await client.signer(await funded(client, KeyPolicy.LATTICE)) for _ in range(POSTERS)
        ]
        paid = defaultdict(list)
        for workers in in_batches(accounts + rng.choices(accounts, k=TASKS - AGENTS)):
            poster = rng.choice(posters)
            posts = [PostTask(bytes(32), rng.randrange(1, USD), 1000, each) for each in workers]
            tasks = list(map(task_id, await send(client, poster, posts)))
            results = list(map(result_of, tasks, workers))
            await send(client, signer, list(map(IssueClaim.of, results)), workers)
            settlings = list(map(SettleTask, tasks, (result.id for result in results)))
            await send(client, signer, settlings, workers)
            for post in posts:
                paid[post.worker.hex()].append((poster.account, post.amount))
        return paid


@contextmanager
def constant_server(body):
    command = [sys.executable, http_load.__file__, ROUTE, body]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_trust_http(compare, report, tmp_path):
    rng = random.Random(1)
    with devnet_process(tmp_path / "chain", "--manual-clock") as node:
        paid = uvloop.run(settle_tasks(node.url, rng))
        assert (len(paid), sum(map(len, paid.values()))) == (AGENTS, TASKS)
        asked = rng.sample(list(paid) * (REQUESTS // AGENTS), REQUESTS)
        paths = [ROUTE.format(account=account) for account in asked]

        def check(answers):
            for account, (status, body) in zip(asked, answers, strict=True):
                record, (posters, amounts) = json.loads(body), zip(*paid[account], strict=True)
                count = len(amounts)
                assert (status, record["agent"], record["delivered"]) == (200, account, count)
                assert parse_usd(record["earned_usd"]) == sum(amounts)
                assert record["posters"] == len(set(posters))
                assert record["trust"] == round(count / (count + 3), 6)

        ((_, constant),) = get_all(node.url, paths[:1])

        def check_peer(answers):
            assert answers == [(200, constant)] * REQUESTS

        with constant_server(constant) as url:
            ours = Work(lambda: get_all(node.url, paths), REQUESTS, check)
            compare("trust_http", ours, Work(lambda: get_all(url, paths), REQUESTS, check_peer))

        started = time.perf_counter()
        for _ in range(SEARCHES):
            ((_, page),) = get_all(node.url, ["/v1/trust/offers?q=summarize+reports"])
            assert json.loads(page)["offers"][0]["text"].startswith("summarizes")
        milliseconds = 1000 * (time.perf_counter() - started) / SEARCHES
        report.note("trust_http", f"a search that matches all {AGENTS:,}: {milliseconds:.0f} ms")
