import json
import signal
import ssl
import urllib.request
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sion.ledger.devnet import devnet_genesis
from sion.ledger.genesis import Genesis
from sion.ledger.storage import read_genesis, write_genesis
from sion.ledger.validators import Validator
from sion.node.cluster.etcd_settings import EtcdSettings
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.settings import Settings as ClusterSettings
from sion.node.devnet import Settings, open_devnet
from sion.ops.local_etcd import LocalEtcd
from sion.ops.operators import files
from sion.ops.operators.starting import api_caution
from tests.certificates import certified
from tests.cli.node.operators import eventually, listening, refusal, started
from tests.commands import invoke
from tests.node.cluster.etcd_rig import QUICK_START, needs_etcd

RUN = "node run --api 127.0.0.1:0"


def test_a_refused_run_ties_the_folder_to_no_chain(operators, dead_url, monkeypatch):
    monkeypatch.delenv("SION_ETCD_PASSWORD", raising=False)
    chain = operators.found("a")
    Path("password").write_text("hunter2\r\n")
    validate = f"--genesis genesis.json --etcd {dead_url}"
    for options, words in (
        ("", "has no chain yet"),
        (f"--follow {dead_url}", "with the chain's id as --chain"),
        (f"--follow {dead_url} --chain {chain}", "no node gave the chain's genesis"),
        ("--genesis genesis.json", "keys are a validator's; give --etcd"),
        ("--genesis a.json", "holds a validator's card; give a genesis"),
        (f"{validate} --chain {'0' * 64}", "not the pinned one"),
        (f"{validate} --data-dir typo", "has no validator's keys"),
        (f"{validate} --etcd-user sion", "put it in SION_ETCD_PASSWORD"),
        (f"{validate} --etcd-password-file password", "a user and a password together"),
        (f"{validate} --etcd-ca a.json", "has no TLS; use https"),
        (f"{validate} --tls-cert a.json", "--tls-cert and --tls-key together"),
        (f"{validate} --tls-cert a.json --tls-key a.json", "not a certificate and its key"),
        (f"{validate} --peer 127.0.0.1:1", "write --peer ID=HOST:PORT"),
        (f"{validate} --listen nowhere", "is not an address"),
    ):
        assert words in (said := refusal(f"{RUN} --data-dir a {options}"))
        assert "hunter2" not in said
    assert read_genesis(Path("a")) is None
    assert not Path("typo").exists()
    invoke(f"{RUN} {validate} --keep-history --snapshot-after 5", code=2)
    invoke(f"{RUN} --genesis genesis.json --etcd-user sion", code=2)


def test_an_api_that_is_not_the_listed_one_gets_a_caution(operators, dead_url):
    invoke("node init --data-dir a --out a.json --url https://a.example:8730")
    invoke("keys new ann")
    invoke("node genesis a.json --fund ann=1")
    write_genesis(Path("a"), files.read(Path("genesis.json"), Genesis))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    listed = ClusterSettings(etcd=EtcdSettings((dead_url,)), api=("0.0.0.0", 8730), api_tls=tls)

    def caution(**changes):
        return api_caution(NodeFolder(Path("a")), replace(listed, **changes))

    assert caution() is None
    assert "serves https://127.0.0.1:8730" in caution(api=("127.0.0.1", 8730))
    assert "serves https://0.0.0.0:80;" in caution(api=("0.0.0.0", 80))
    assert "serves http://0.0.0.0:8730" in caution(api_tls=None)
    assert caution(api_tls=None, url="https://a.example:8730") is None


def test_deciding_without_a_node_asks_for_its_folder(operators):
    operators.found("a")
    assert "folder as --data-dir" in refusal("node propose --restart --out r.json")
    assert "no node has run in a;" in refusal("node propose --restart --out r.json --data-dir a")


def test_a_devnets_genesis_keeps_its_guards(operators, dead_url):
    operators.found("a")
    [validator] = files.read(Path("genesis.json"), Genesis).validators
    files.write(Path("solo.json"), devnet_genesis([Validator(validator.keys, 1)], 0, 1000, True))
    assert "can only be followed" in refusal(
        f"{RUN} --data-dir a --genesis solo.json --etcd", dead_url
    )
    # Without --follow it stops before it listens, whatever the guard does.
    beyond = "node run --genesis solo.json --api 0.0.0.0:0"
    assert "is beyond loopback" in refusal(beyond)
    assert "give --follow URL" in refusal(beyond, "--expose-open-faucet-and-keys")


async def test_a_fetched_genesis_must_have_the_given_id(node, sion):
    other = await sion(f"{RUN} --follow {node.url} --chain {'0' * 64}", code=1)
    assert f"serves another chain, {node.engine.chain.genesis.chain_id.hex()}" in other.err


def test_no_folder_is_run_as_another_kind(operators):
    operators.found("a")
    with open_devnet(Path("home/chain"), Settings()):
        pass
    for command in (f"{RUN} --genesis genesis.json", "node init"):
        assert "which `sion devnet` runs" in refusal(command, "--data-dir", "home/chain")
        assert "a 'chain' that a node would write over" in refusal(command, "--data-dir", "home")
    devnet = "devnet --api 127.0.0.1:0 --data-dir"
    assert "which `sion devnet` runs" in refusal(devnet, "home/chain", "--processes")
    assert "which `sion node run` runs" in refusal(devnet, "a")
    assert "which `sion node run` runs" in refusal(devnet, "a", "--processes")


@needs_etcd
def test_operators_found_a_chain_add_a_validator_and_follow_it(operators, monkeypatch):
    chain = operators.found("a")
    operators.init("b")
    certified("localhost", Path("api.pem"))
    urls = operators.urls
    monkeypatch.setenv("SION_NODE", urls["a"])
    with ExitStack() as stack:
        etcd = stack.enter_context(LocalEtcd(Path("etcd"), 1, QUICK_START))

        def run(name, *options):
            return stack.enter_context(started("node", "run", "--data-dir", name, *options))

        joining = "--genesis", "genesis.json", "--etcd", etcd.urls[0]
        a, b = map(listening, [run(name, *joining, "--api", urls[name]) for name in "ab"])
        following = "--follow", a.url, "--chain", chain, "--log-format", "text"
        tls = "--tls-cert", "api.pem", "--tls-key", "api.pem"
        starting = run("reader", *following, *tls, "--api", "127.0.0.1:0")
        assert (a.url, b.url) == (urls["a"], urls["b"])
        bea = invoke("keys new bea").id_of("account")
        invoke("send ann bea 1")

        invoke("node propose --add b.json --out add.json")
        invoke("node sign add.json --data-dir a --yes")
        assert "epoch 1 has begun" in invoke("node decide add.json").out
        invoke("send ann bea 2")  # which needs both validators
        assert json.loads(invoke("status --json --node", b.url).out)["role"] == "validator"

        reader = listening(starting)
        url = f"{reader.url.replace('127.0.0.1', 'localhost')}/v1/accounts/{bea}"
        trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="api.pem"))
        opener = urllib.request.build_opener(trusting, urllib.request.ProxyHandler({}))
        eventually(lambda: json.load(opener.open(url))["account"]["balance_usd"] == "3")

        invoke("node genesis a.json --fund ann=1 --out other.json")
        assert f"a has chain {chain}" in refusal(f"{RUN} --data-dir a --genesis other.json")
        code, text_log = reader.stop(signal.SIGINT)
        assert (code, " info epoch a follower in epoch " in text_log) == (0, True)
        for node in (a, b):
            code, log = node.stop()
            assert code == 0
            assert "stopped" in [json.loads(line)["event"] for line in log.splitlines()]
