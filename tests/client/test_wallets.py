import json
import stat

import pytest

from sion.client import KeyPolicy, SionError, UnknownName, Wallet, WalletError, Wallets
from sion.ledger.objects import TREASURY


@pytest.fixture
def wallets():
    return Wallets()


@pytest.mark.parametrize("policy", KeyPolicy)
def test_a_wallet_is_private_and_never_overwritten(wallets, sion_home, policy):
    wallet = wallets.create("Dana", policy)
    path = sion_home / "wallets" / "dana.seed"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(WalletError, match="never overwritten"):
        wallets.create("dana")
    assert Wallets().load(" DANA ") == wallets.load_or_create("dana") == wallet
    assert wallet.seeds[0].hex() not in repr(wallet)
    assert repr(wallet.seeds[0]) not in repr(wallet)


def test_a_seed_gives_the_same_accounts_for_good():
    accounts = [
        Wallet.generate(policy=policy, seed=bytes(32)).account.hex() for policy in KeyPolicy
    ]
    assert accounts == [
        "72b55897d0c14f65cdb6e6216565db785c19f920b6937bd892ba1d0b39b5f996",
        "f3fb53dbcbbb998b340e9844f51890ff156d68937fce4748c7816d7e731edb89",
    ]


@pytest.mark.parametrize(
    "name", ["", "../up", "a/b", "a.b", "-x", "é", "x" * 61, "treasury", "deadbeef"]
)
def test_a_bad_name_is_refused(wallets, name):
    with pytest.raises(WalletError, match="cannot name a wallet"):
        wallets.create(name)


def test_a_mistyped_name_suggests_the_nearest(wallets):
    wallets.create("contractor")
    with pytest.raises(UnknownName, match="no wallet named 'contracter'; did you mean contractor"):
        wallets.account("contracter")
    with pytest.raises(UnknownName, match="nor an id of 64 hex digits"):
        wallets.account("ab" * 31)


def test_well_known_names_exist_only_on_a_devnet(wallets):
    with pytest.raises(UnknownName):
        wallets.account("bob")
    on_devnet = Wallets(devnet=True)
    assert on_devnet.account("bob") == Wallet.well_known("bob").account
    own = on_devnet.create("bob")
    assert on_devnet.account("bob") == own.account
    assert on_devnet.name_of(own.account) == "bob"
    assert on_devnet.name_of(Wallet.well_known("bob").account) != "bob"


def test_ids_and_names(wallets):
    parent = wallets.create("lead")
    child = wallets.create_keyless("buyer", b"\7" * 32, parent)
    assert wallets.load("buyer") == child
    assert parent.seeds[0].hex() not in (wallets.folder / "buyer.keyless").read_text()
    assert [wallets.name_of(each) for each in (child.account, TREASURY, b"\xab" * 32)] == [
        "buyer",
        "treasury",
        "abababab",
    ]
    assert wallets.account("AB" * 32) == b"\xab" * 32


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_wallet_saved_by_an_editor_still_opens(wallets, encoding):
    wallet = wallets.create("dana")
    path = wallets.folder / "dana.seed"
    seed = wallet.seeds[0].hex()
    text = path.read_text().replace("\n", " \r\n").replace(seed, seed.upper())
    path.write_bytes(text.encode(encoding))
    assert wallets.load("dana") == wallet


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda record: json.dumps(record)[:-5], "is damaged"),
        (lambda record: json.dumps(record | {"seed": record["seed"] + "0"}), "is damaged"),
        (lambda record: json.dumps(record | {"policy": "lattice"}), "not its account's"),
        (lambda record: json.dumps(record | {"version": 2}), "format version 2"),
    ],
)
def test_a_damaged_wallet_is_named_without_its_seed(wallets, damage, cause):
    wallet = wallets.create("dana")
    path = wallets.folder / "dana.seed"
    path.write_text(damage(json.loads(path.read_text())))
    with pytest.raises(SionError, match=cause) as refusal:
        wallets.load("dana")
    assert "dana.seed" in str(refusal.value)
    assert wallet.seeds[0].hex()[:16] not in str(refusal.value)
    assert wallets.name_of(bytes(32)) == "00000000"
