from concurrent.futures import ThreadPoolExecutor

import pytest

from sion.agent.vault import KEY_VARIABLE, VALUE_BYTES_MAX, Vault, credential, secrets
from sion.errors import SionError


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


def file_of(vault, name):
    return vault.folder / vault.kind / name.encode().hex()


def test_values_are_kept_by_kind_and_name():
    assert (Vault("secret").get("A"), Vault("secret").names()) == (None, [])
    for name, value in [("b", "old"), ("b", "zwölf\nlines "), ("B", "upper")]:
        Vault("secret").put(name, value)
    Vault("oauth").put("../server/tokens", "{}")
    assert Vault("secret").names() == ["B", "b"]
    assert Vault("secret").get("b") == "zwölf\nlines "
    assert Vault("oauth").get("../server/tokens") == "{}"
    assert Vault("credential").get("b") is None
    assert [Vault("secret").remove("b") for _ in range(2)] == [True, False]
    assert Vault("secret").names() == ["B"]


def test_files_are_private_and_hold_no_plain_value(sion_home):
    Vault("secret").put("TOKEN", "hunter2")
    for path in sion_home.rglob("*"):
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_reading_makes_no_file(sion_home):
    assert credential("NO_SUCH_API_KEY") is None
    assert not sion_home.exists()


@pytest.mark.parametrize(("kind", "name"), [("secret", "KEY"), ("credential", "OTHER")])
def test_an_entry_does_not_open_under_another_kind_or_name(kind, name):
    source, target = Vault("credential"), Vault(kind)
    source.put("KEY", "value")
    target.put(name, "other")
    file_of(source, "KEY").replace(file_of(target, name))
    with pytest.raises(SionError, match="is damaged"):
        target.get(name)


def test_no_changed_or_shortened_entry_opens_and_adding_repairs_it():
    vault = Vault("secret")
    vault.put("A", "value")
    good = (path := file_of(vault, "A")).read_bytes()
    for at in range(len(good)):
        for bad in (good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :], good[:at]):
            path.write_bytes(bad)
            with pytest.raises(SionError):
                vault.get("A")
    vault.put("A", "new")
    assert vault.get("A") == "new"


def test_an_entry_of_a_newer_format_is_left_untouched():
    vault = Vault("secret")
    vault.put("A", "value")
    file_of(vault, "A").write_bytes(b"\x02future")
    for use in (lambda: vault.get("A"), lambda: vault.put("A", "new")):
        with pytest.raises(SionError, match="format version 2"):
            use()
    assert file_of(vault, "A").read_bytes() == b"\x02future"


def test_a_key_from_the_environment_is_never_written_or_mixed_with_another(monkeypatch):
    vault = Vault("secret")
    monkeypatch.setenv(KEY_VARIABLE, "AB" * 32 + "\n")
    vault.put("A", "value")
    for other in ("", "cd" * 32):
        monkeypatch.setenv(KEY_VARIABLE, other)
        for use in (lambda: vault.get("A"), lambda: Vault("credential").put("B", "value")):
            with pytest.raises(SionError, match="sealed with another key"):
                use()
    assert not (vault.folder / "key").exists()
    monkeypatch.setenv(KEY_VARIABLE, "a password")
    with pytest.raises(SionError, match=f"^{KEY_VARIABLE} does not hold a key of 64 hex digits"):
        vault.get("A")


def test_the_key_can_move_from_its_file_to_the_environment(monkeypatch):
    vault = Vault("secret")
    vault.put("A", "value")
    monkeypatch.setenv(KEY_VARIABLE, (vault.folder / "key").read_text())
    (vault.folder / "key").unlink()
    assert vault.get("A") == "value"


def test_first_writers_agree_on_one_key():
    names = [f"N{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: Vault("secret").put(name, name), names))
    assert secrets(names) == {name: name for name in names}


@pytest.mark.parametrize(
    "name", ["PATH", "HOME", "https_proxy", "LD_PRELOAD", "SION_HOME", "BASH_ENV", "PYTHONPATH"]
)
def test_no_secret_steers_a_command(name):
    for use in (lambda: Vault("secret").put(name, "value"), lambda: secrets([name])):
        with pytest.raises(SionError, match="steers commands"):
            use()


@pytest.mark.parametrize("name", ["", "1A", "A-B", "A=B", "A\n", "É", "A" * 101])
def test_a_name_must_suit_a_variable(name):
    with pytest.raises(SionError, match="cannot name a stored credential"):
        Vault("credential").put(name, "value")
    assert Vault("credential").get(name) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (" \n", "empty"),
        ("a\0", "not text"),
        ("\udcff", "not text"),
        ("é" * VALUE_BYTES_MAX, "long"),
    ],
    ids=range(4),
)
def test_a_value_must_suit_a_variable(value, cause):
    with pytest.raises(SionError, match=cause):
        Vault("secret").put("A", value)


def test_a_credential_comes_from_the_environment_first(monkeypatch):
    Vault("credential").put("SION_LOCAL_MODEL_KEY", " stored\n")
    for given, expected in [(" given\r\n", "given"), (" ", "stored")]:
        monkeypatch.setenv("SION_LOCAL_MODEL_KEY", given)
        assert credential("SION_LOCAL_MODEL_KEY") == expected


def test_neither_a_credential_nor_the_environment_serves_as_a_secret(monkeypatch):
    Vault("credential").put("OPENAI_API_KEY", "stored")
    monkeypatch.setenv("OPENAI_API_KEY", "given")
    with pytest.raises(SionError, match="`sion agent secret add OPENAI_API_KEY`"):
        secrets(["OPENAI_API_KEY"])
