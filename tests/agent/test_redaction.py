import base64
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.agent.redaction import Redactor
from sion.agent.vault import Vault

LONG = 'sk-9/?>"é ~' + "Zq7xw" * 20


@pytest.mark.parametrize("value", ['p@s/~é"?', LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    "encode",
    [
        str,
        quote,
        quote_plus,
        lambda value: re.sub("%..", lambda found: found[0].lower(), quote(value, safe="")),
        lambda value: json.dumps(value)[1:-1],
        lambda value: json.dumps(value, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        lambda value: value.encode().hex(),
        lambda value: value.encode().hex(" ").upper(),
        lambda value: base64.b64encode(value.encode()).decode(),
        lambda value: base64.urlsafe_b64encode(value.encode()).decode(),
        lambda value: base64.encodebytes(f"{value}\n".encode()).decode().strip(),
    ],
)
def test_a_value_is_cut_out_in_each_encoding(value, encode):
    assert Redactor([("K", value)])(f"a\n {encode(value)} b\n") == "a\n [secret K] b\n"


@given(st.text("abcXYZ019-_/+", min_size=16), st.binary(max_size=90), st.binary(max_size=9))
def test_base64_is_found_at_any_alignment_and_across_lines(value, before, after):
    encoded = base64.encodebytes(before + value.encode() + after).decode()
    left = Redactor([("K", value)])(encoded).replace("[secret K]", "").replace("\n", "")
    assert len(left.rstrip("=")) <= (len(before) + len(after)) * 4 / 3 + 3


def test_values_that_overlap_leave_nothing_of_either():
    redactor = Redactor([("A", "abcdef"), ("B", "defghi"), ("C", "abcdefXYZ"), ("D", "secret")])
    assert redactor("abcdefghi abcdefXYZ defghidefghi") == (
        "[secret A] [secret C] [secret B][secret B]"
    )


def test_a_key_of_many_lines_is_cut_out_line_by_line_too():
    lines = ["MIIEvQIBADANBgkqhkiG9w0B", "AQEFAASCBKcwggSjAgEAAoIB"]
    redactor = Redactor([("PEM", "\n".join(lines))])
    assert redactor("\r\n  ".join(lines)) == "[secret PEM]"
    assert redactor(f"2\t{lines[1]}") == "2\t[secret PEM]"


def test_other_text_is_left_as_it_is():
    text = "it goes to pay 1 \udcff\x1c\u2003\r\n"
    assert Redactor([("A", "stop"), ("B", "1"), ("C", ""), ("D", LONG)])(text) == text


def test_all_that_is_stored_and_the_environment_s_keys_are_loaded(monkeypatch):
    vault = Vault("secret")
    vault.put("PIN", "4711")
    vault.put("DAMAGED", "whatever")
    (vault.folder / "secret" / b"DAMAGED".hex()).write_bytes(b"")
    Vault("credential").put("X_API_KEY", "stored-key")
    for name, value in {
        "X_API_KEY": "given-key\n",
        "X_TOKEN": "given-token",
        "SION_LOCAL_MODEL_KEY": "local-key",
        "Y_API_KEY": "none",
        "EDITOR": "the-editor",
        "X_WEBHOOK_SECRET": "given-secret",
    }.items():
        monkeypatch.setenv(name, value)
    assert Redactor.load()("given-secret") == "[secret X_WEBHOOK_SECRET]"
    assert Redactor.load()("4711 stored-key given-key given-token local-key none the-editor") == (
        "[secret PIN] [secret X_API_KEY] [secret X_API_KEY] [secret X_TOKEN] "
        "[secret SION_LOCAL_MODEL_KEY] none the-editor"
    )


def test_a_copy_hides_the_same_and_keeps_what_is_added_to_itself():
    original = Redactor([("SHORT", "hunter2"), ("LONG", LONG)])
    (copy := original.copy()).add("LATER", "tiger")
    assert copy(f"hunter2 {LONG} tiger") == "[secret SHORT] [secret LONG] [secret LATER]"
    assert original("tiger") == "tiger"
