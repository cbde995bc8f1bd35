import io
import json
import sys

import pytest

from sion.agent.vault import Vault
from tests.commands import invoke


@pytest.fixture
def pipe(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize(("kind", "other"), [("secret", "credential"), ("credential", "secret")])
def test_a_value_is_added_listed_and_removed_without_being_shown(kind, other, pipe, monkeypatch):
    assert f"no {kind}s yet" in invoke(f"agent {kind} list").err
    pipe(b"first-value\n")
    added = invoke(f"agent {kind} add MY_KEY")
    assert (added.out, added.err) == (f"stored the {kind} MY_KEY\n", "")
    monkeypatch.setenv("MY_KEY", "second-value")
    assert invoke(f"agent {kind} add MY_KEY --from-env").out == f"replaced the {kind} MY_KEY\n"
    assert Vault(kind).get("MY_KEY") == "second-value"
    assert invoke(f"agent {kind} list").lines == ["MY_KEY"]
    assert json.loads(invoke(f"agent {kind} list --json").out) == [{"name": "MY_KEY"}]
    assert json.loads(invoke(f"agent {other} list --json").out) == []
    invoke(f"agent {kind} remove MY_KEY")
    assert f"no {kind} has that name" in invoke(f"agent {kind} remove MY_KEY", code=1).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_works_as_an_editor_saved_it(encoding, pipe):
    pipe(" zwölf\r\nlines\r\n".encode(encoding))
    invoke("agent secret add A")
    assert Vault("secret").get("A") == "zwölf\nlines"


def test_a_terminal_is_asked_without_echo(pipe, monkeypatch):
    pipe(b"")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("click.termui.hidden_prompt_func", lambda prompt: "typed-value")
    invoke("agent secret add A")
    assert Vault("secret").get("A") == "typed-value"


@pytest.mark.parametrize("arguments", ["A hunter2", "A=hunter2", "A --value=hunter2"])
def test_a_value_given_as_an_argument_is_refused_and_not_repeated(arguments):
    printed = invoke(f"agent secret add {arguments}", code=2)
    assert "give only a name" in printed.err
    assert "hunter2" not in printed.err


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ("A", b"\n", "is empty"),
        ("A", b"\xff\x00", "is not text"),
        ("A", b"x" * 300_000, "too long"),
        ("PATH", b"value", "steers commands"),
        ("sk-hunter2", b"value", "letters, digits and _"),
        ("NOT_EXPORTED --from-env", b"", "the environment has no NOT_EXPORTED"),
    ],
    ids=range(6),
)
def test_bad_input_stores_nothing(arguments, content, cause, pipe):
    pipe(content)
    printed = invoke(f"agent secret add {arguments}", code=1)
    assert cause in printed.err
    assert "hunter2" not in printed.err
    assert Vault("secret").names() == []


def test_what_would_surprise_is_noted(pipe, monkeypatch):
    monkeypatch.setenv("MY_KEY", "another")
    pipe(b"short")
    notes = invoke("agent credential add MY_KEY").err
    assert "is not cut out" in notes
    assert "MY_KEY in the environment differs" in notes


def test_the_list_names_what_cannot_be_opened(monkeypatch):
    Vault("secret").put("A", "a-value")
    assert invoke("agent secret list").err == ""
    monkeypatch.setenv("SION_VAULT_KEY", "ab" * 32)
    listed = invoke("agent secret list")
    assert listed.lines == ["A"]
    assert "nor cut it out of tools' output: the secret A was sealed with another key" in listed.err
