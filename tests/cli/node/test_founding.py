import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from sion.ledger.genesis import Genesis
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.identity import identities
from sion.ops.operators import files
from sion.ops.operators.records import Card
from tests.cli.node.operators import edited, refusal
from tests.commands import ids_in, invoke


def test_init_keeps_the_keys_and_what_the_card_said(sion_home):
    keys = sion_home / "node" / "keys"
    first = invoke("node init")
    [made] = ids_in(
        first,
        "validator <64>: stake 100000, API http://127.0.0.1:8730, peer 127.0.0.1:8731",
        "made keys, which you must back up, in …",
        "wrote its card, which holds no secret, to …",
    )
    assert "only this machine reaches a loopback address" in first.err
    seed = (keys / "1.seed").read_bytes()

    again = invoke("node init --url HTTPS://A.example:443/ --peer A.example:9 --stake 7")
    card = "stake 7, API https://a.example, peer a.example:9"
    assert (again.lines[0], again.err) == (f"validator {made}: {card}", "")
    rotated = invoke("node init --rotate")
    assert rotated.lines[0].endswith(card)
    assert rotated.id_of("validator") != made
    assert (keys / "1.seed").read_bytes() == seed
    assert invoke("node show", keys.parent / "card.json").lines == rotated.lines[:1]

    (keys.parent / "card.json").write_text("{")
    mended = invoke("node init --url https://b.example")
    assert mended.id_of("validator") == rotated.id_of("validator")
    assert mended.lines[0].endswith("peer b.example:8731")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--peer 0.0.0.0:8731", "nobody can connect to 0.0.0.0"),
        ("--peer a.example", "is not HOST:PORT"),
        ("--url a.example", "not an http or https URL"),
        ("--url https://me:hunter2@a.example", "user name or password"),
        ("--url http://a.example:1 --peer a.example:1", "cannot share a.example:1"),
        ("--stake 0", "is no stake"),
        ("--rotate", "no keys to rotate"),
        ("--out notes.txt", "notes.txt exists and would be lost"),
    ],
)
def test_a_refused_init_makes_nothing(operators, sion_home, options, words):
    Path("notes.txt").write_text("mine")
    assert words in (said := refusal(f"node init {options}"))
    assert "hunter2" not in said
    assert not sion_home.exists()
    assert Path("notes.txt").read_text() == "mine"


def test_a_genesis_funds_someone_elsewhere_and_reads_alike_everywhere(operators, monkeypatch):
    for name in "abcd":
        operators.init(name)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("SION_HOME", "elsewhere")
        bea = invoke("keys new bea --lattice-only").id_of("account")
        invoke("node account bea")
    ann = invoke("keys new ann").id_of("account")

    command = "node genesis a.json b.json c.json d.json --fund ann=5 --fund bea.account.json=0.25"
    made = invoke(command, "--pulse", "2s")
    ids = ids_in(
        made,
        "chain <64>",
        "begins <time>, with a Pulse of 2 s",
        *["validator <64>: stake 100000, API …, peer …"] * 4,
        "quorum: a stake of 266667 out of 400000",
        "account <64>: 5 USD",
        "account <64>: 0.25 USD",
        "wrote genesis.json; …",
    )
    assert (ids[1:], made.err) == ([*operators.ids.values(), ann, bea], "")
    genesis = files.read(Path("genesis.json"), Genesis)
    assert (genesis.chain_id.hex(), genesis.faucet) == (ids[0], None)

    mailed = Path("genesis.json").read_text().replace("\n", "\r\n").replace(ann, ann.upper())
    for encoding in ("utf-8-sig", "utf-16"):
        Path("mailed.json").write_bytes(mailed.encode(encoding))
        assert invoke("node show mailed.json").lines == made.lines[:-1]
    assert "genesis.json exists and would be lost" in refusal(command)
    richer = edited("genesis.json", lambda fields: fields["accounts"][0].update(balance_usd="6"))
    assert "its chain id is not that of its contents" in refusal("node show", richer)


def test_a_genesis_that_could_not_run_is_refused(operators, sion_home):
    operators.init("a")
    operators.init("b")
    invoke("keys new ann")
    a, b = (files.read(Path(f"{name}.json"), Card).validator for name in "ab")
    [identity] = identities(NodeFolder(Path("b")))
    for changes, words in (
        ({"peer": a.peer}, "have the same peer address"),
        ({"url": a.url}, "have the same URL"),
        ({"certificate": a.certificate}, "have the same TLS certificate"),
        ({"certificate": b"0"}, "its TLS certificate is unusable"),
        ({"url": "http://a.example/\x1b[2J"}, "needs a new card"),
    ):
        files.replace(Path("odd.json"), Card.signed(replace(b, **changes), identity.keys))
        assert words in refusal("node genesis a.json odd.json --fund ann=1")
    for arguments, words in (
        ("a.json --fund ann=1", "have the same keys"),
        ("", "would have no money"),
        ("--fund ann=0", "would have no money"),
        ("--fund ann", "write --fund WALLET=USD"),
        ("--fund ann=1,000", "is ambiguous"),
        ("--fund ann=1 --fund ANN=2", "is funded twice"),
        ("--fund alice=1", "is no wallet here and no file"),
        ("--fund b.json=1", "holds a validator's card; give an account's public keys"),
    ):
        assert words in refusal(f"node genesis a.json {arguments}")
    seed_file = sion_home / "wallets" / "ann.seed"
    said = refusal("node genesis a.json --fund", f"{seed_file}=1")
    assert "`sion node account` writes" in said
    assert json.loads(seed_file.read_text())["seed"] not in said
    assert not Path("genesis.json").exists()


def test_a_genesis_warns_of_a_validator_that_it_cannot_do_without(operators):
    for name in "abc":
        operators.init(name)
    operators.init("d", "--stake", "150000")
    invoke("keys new ann")
    three = invoke("node genesis a.json b.json c.json --fund ann=1 --out three.json")
    assert "warning: the chain stops while any one validator is down" in three.err
    four = invoke("node genesis a.json b.json c.json d.json --fund ann=1")
    assert f"stops while {operators.ids['d'][:8]} is down" in four.err


def test_an_altered_card_is_refused(operators):
    operators.init("a")
    for change, words in (
        (lambda card: card["validator"].update(stake=100_001), "signature does not hold"),
        (lambda card: card["validator"].update(peer="a.example:1"), "signature does not hold"),
        (lambda card: card["validator"].update(id="0" * 64), "id is not that of its contents"),
        (lambda card: card["validator"].update(stake=0), "damaged or was altered"),
        (lambda card: card["validator"].update(keys=""), "damaged or was altered"),
        (lambda card: card["validator"].update(note="hi"), "unknown field `note`"),
        (lambda card: card.pop("signature"), "missing required field `signature`"),
        (lambda card: card.pop("version"), "no whole number as its `version`"),
        (lambda card: card.update(kind=["card"]), "has no `kind`"),
        (lambda card: card.update(version=2, more=1), "has format version 2"),
    ):
        assert words in refusal("node show", edited("a.json", change))
    text = Path("a.json").read_text()
    for content, words in (
        (text.replace('"stake":', '"stake": 1, "stake":'), "'stake' is there twice"),
        (text[:500], "cannot be read as JSON"),
        ("[" * 100_000, "cannot be read as JSON"),
        ("[]", "has no `kind`"),
    ):
        Path("edited.json").write_text(content)
        assert words in refusal("node show edited.json")
