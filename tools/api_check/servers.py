"""The servers under test, each with real objects and the values that name them."""

import asyncio
import base64
import logging
import os
import secrets
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import aiohttp
import msgspec

from sion.api.subjects import LOOKUPS
from sion.client import USD, Client, Transfer
from sion.ledger.claims import index_id
from sion.ledger.snapshots import Manifest
from sion.memory import record
from sion.memory.account import change_account
from sion.memory.entries import Journal, Objective, Task, Todo
from sion.node.cluster import replica
from sion.profiles.store import Profiles
from sion.server.a2a.dialects import Method
from sion.server.agents import open_agents
from sion.server.memory_routes import COLLECTIONS
from tests.commands import SION
from tests.node.cluster.rig import ALICE, BOB, running_cluster
from tests.server.rigs import AGENT, reverie
from tests.warm import warm_sion

HERE = Path(__file__).parent
PROFILE = "assistant"


@dataclass
class Server:
    url: str
    real: dict
    headers: dict = field(default_factory=dict)


@asynccontextmanager
async def solo(folder):
    options = ("--data-dir", folder / "chain", "--api", "127.0.0.1:0", "--manual-clock")
    async with _process(folder / "node.log", "listening on", "devnet", *options) as url:
        yield Server(url, await _fill_chain(url, folder))


@asynccontextmanager
async def validator(folder):
    handler = logging.FileHandler(folder / "node.log")
    logging.getLogger().addHandler(handler)
    try:
        # Most cases name a height that never comes, and each would wait for it.
        with patch.object(replica, "BEHIND_SECONDS", 0.01):
            async with running_cluster(folder) as cluster:
                real = await _fill_chain(cluster[0].url, folder)
                short_of_quorum = msgspec.msgpack.encode(cluster.decision(signers=(0,)))
                real["decide"] = {"signed": [base64.b64encode(short_of_quorum).decode()]}
                yield Server(cluster[0].url, real)
    finally:
        logging.getLogger().removeHandler(handler)


@asynccontextmanager
async def agent(folder):
    """Its one model is a script, which calls no tool that reaches the network."""
    async with solo(folder) as node:
        real = node.real | await _fill_memory()
        token = os.environ["SION_AGENT_TOKEN"] = secrets.token_hex(16)
        command = ("agent", "serve", "--listen", "127.0.0.1:0", "--a2a")
        async with _process(folder / "agent.log", "serving", *command) as url:
            server = Server(url, real, {"Authorization": f"Bearer {token}"})
            await _talk(server)
            yield server


@asynccontextmanager
async def _process(log, greeting, *arguments):
    """Gives the URL that it prints after the greeting."""
    with log.open("w") as errors:
        process = await asyncio.create_subprocess_exec(
            *SION, *arguments, stdout=subprocess.PIPE, stderr=errors
        )
    try:
        while not (line := (await process.stdout.readline()).decode()).startswith(greeting):
            if not line:
                raise RuntimeError(log.read_text())
        yield line.split()[-1]
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def _fill_chain(url, folder):
    os.environ.update(SION_HOME=str(folder / "home"), SION_NODE=url)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "EXAMPLES": str(HERE.parents[1] / "examples")}
    with warm_sion(folder):
        shell = ["bash", "-eo", "pipefail", HERE / "objects.sh"]
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        if (made := await asyncio.to_thread(subprocess.run, shell, **options)).returncode:
            raise RuntimeError(made.stderr)
    async with Client(url) as client:
        signed = [await client.sign(ALICE, Transfer(BOB.account, USD)) for _ in range(4)]
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        page = await (await http.get(f"{url}/v1/events?from=0&limit=1000")).json()
        snapshot = await (await http.get(f"{url}/v1/snapshot")).read()
    ids = defaultdict(list)
    _collect_ids(page, ids)
    at_snapshot = {"height": [msgspec.msgpack.decode(snapshot, type=Manifest).header.height]}
    envelopes = [base64.b64encode(each.envelope).decode() for each in signed]
    every_id = sorted({each for found in ids.values() for each in found})
    heights = [1, 2, 5]
    return {name: {"id": ids[name]} for name in LOOKUPS} | {
        "decision": {"id": ids["claim"], "value": ["10"], "kappa": ["3/2"]},
        "indexed": {"id": [index_id(BOB.account, "report").hex()]},
        "event_stream": {"from": [0]},
        "*": {
            "account": [ALICE.account.hex(), BOB.account.hex(), *ids["agent"]],
            "agent": ids["agent"],
            "digest": ids["transaction"],
            "id": every_id,
            "height": heights,
            "since": heights,
            "part": [0],
            "above": [0],
            "owner": ["alice"],
            "q": ["reports"],
        },
        **{f"snapshot_{part}": at_snapshot for part in ("state", "headers", "blocks")},
        "submit": {"envelopes": [envelopes[:1], envelopes]},
        "trust_listing": {"name": ["brief"]},
    }


def _collect_ids(value, ids, name=""):
    if isinstance(value, dict):
        for key, each in value.items():
            _collect_ids(each, ids, key)
    elif isinstance(value, list):
        for each in value:
            _collect_ids(each, ids, name)
    elif isinstance(value, str) and len(value) == 64 and value not in ids[name]:
        ids[name].append(value)


async def _fill_memory():
    async def node_of(profile):
        return profile.node

    entries = 3 * [
        reverie("Answer briefly."),
        Journal(text="Paid the invoice."),
        Task(text="Pay the invoice.", session="5e55"),
        Todo(text="Ask bob."),
        Objective(text="Stay solvent."),
    ]
    async with open_agents(node_of, print) as agents:
        saved = await agents.write(
            Profiles().load(PROFILE), lambda c: [record.add(c, each, AGENT) for each in entries]
        )
    real = {}
    for kind in COLLECTIONS:
        names = [each.name for each in saved if each.name.startswith(kind.KIND)]
        for operation in ("show_one_{}", "change_one_{}", "delete_one_{}", "list_{}_revisions"):
            real[operation.format(kind.KIND)] = {"id": names}
    return real


async def _talk(server):
    """Leaves a session with a shared file, and a task of A2A's."""
    message = {"role": "user", "messageId": "1", "parts": [{"kind": "text", "text": "Hello"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    profile = f"{server.url}/v1/profiles/{PROFILE}"
    async with aiohttp.ClientSession(headers=server.headers, raise_for_status=True) as http:
        answer = await (await http.post(f"{profile}/messages", json={"text": "Hello"})).json()
        task = (await (await http.post(f"{profile}/a2a", json=call)).json())["result"]["id"]
    *_, copy, name = answer["files"][0]["url"].split("/")
    server.real["*"] |= {
        "account_id": [change_account(lambda same: same).id],
        "agent_user_id": [PROFILE],
        "profile": [PROFILE],
        "model": [PROFILE],
        "page": [f"roles/{PROFILE}.md"],
        "session": [answer["session"]],
    }
    methods = [name for method in Method for name in method.value if name]
    rpc = {"method": methods, "params": [call["params"], {"id": task}, {}]}
    server.real |= {
        "send_message": {
            "text": ["Hello", "/status", "/undo", "/retry", "/compact", "/sessions", "/stop"],
            "conversation": ["one", "two"],
        },
        "get_file": {"copy": [copy], "name": [name]},
        "complete_chat": {
            "model": [PROFILE],
            "messages": [[{"role": "user", "content": "Hi"}]],
            "n": [1],
        },
        "a2a": rpc,
        "a2a_profile": rpc,
    }
