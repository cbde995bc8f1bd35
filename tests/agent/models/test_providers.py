import subprocess
import sys

import pytest

from sion.agent.models import key_variable, open_model
from sion.agent.models.providers import PROVIDERS, find_endpoint
from sion.agent.vault import Vault
from sion.errors import SionError
from tests.agent.models.remotes import prompt, served
from tests.model_servers import KEY, Answer


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    for provider in PROVIDERS.values():
        monkeypatch.delenv(provider.key_variable, raising=False)
        monkeypatch.delenv(provider.url_variable, raising=False)


@pytest.mark.parametrize("prefix", PROVIDERS)
async def test_every_provider_answers(prefix):
    async with served(f"{prefix}:maker/name:7b#low", Answer("Hi.")) as (model, server):
        assert (await model.reply(prompt())).text == "Hi."
    assert (model.name, model.spec) == (f"{prefix}:maker/name:7b", f"{prefix}:maker/name:7b#low")
    assert server.requests[0]["model"] == "maker/name:7b"


@pytest.mark.parametrize(
    ("prefix", "url", "api"),
    [
        ("openai", "", "responses"),
        ("openai", "https://eu.api.openai.com/v1/", "responses"),
        ("openai", "https://notapi.openai.com.example/v1", "chat"),
        ("openai-chat", "", "chat"),
        ("openai-responses", "https://gateway.example/v1", "responses"),
    ],
)
def test_which_of_openais_apis(prefix, url, api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert find_endpoint(f"{prefix}:m").api == api


def test_a_spec_as_people_type_it():
    endpoint = find_endpoint(" Local: qwen3:8b # HIGH ")
    assert (endpoint.name, endpoint.effort) == ("local:qwen3:8b", "high")


def test_the_variable_that_a_spec_needs():
    specs = ("anthropic:m#low", "openai-chat:m", "xai:m", "local:m", "script:a.json")
    variables = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "XAI_API_KEY", None, None]
    assert [key_variable(spec) for spec in specs] == variables


def test_a_key_is_needed_and_the_environment_overrides_a_stored_one(monkeypatch):
    with pytest.raises(SionError, match=r"GROQ_API_KEY.*`sion agent credential add GROQ_API_KEY`"):
        open_model("groq:m")
    Vault("credential").put("GROQ_API_KEY", "stored-key")
    assert find_endpoint("groq:m").key == "stored-key"
    monkeypatch.setenv("GROQ_API_KEY", f" {KEY}\r\n")
    assert find_endpoint("groq:m").key == KEY
    assert KEY not in repr(find_endpoint("groq:m"))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("claude-opus-5-5", "PROVIDER:MODEL"),
        ("local:#low", "no usable name"),
        ("local:a\nb", "no usable name"),
        *((f"local:m#{effort}", "no effort") for effort in ("", "hard", "-5", "9" * 5000)),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_spec(spec, words):
    with pytest.raises(SionError, match=words):
        open_model(spec)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SION_LOCAL_MODEL_KEY", "sk-hidden\nmore"),
        ("SION_LOCAL_MODEL_KEY", "sk-hidden…"),
        ("SION_LOCAL_MODEL_URL", "sk-hidden"),
        ("SION_LOCAL_MODEL_URL", "http://me:hidden@127.0.0.1/v1"),
        *(("SION_MODEL_TIMEOUT", value) for value in ("0", "nan", "inf", "10m")),
    ],
)
def test_a_bad_variable_is_named_and_no_secret_is_shown(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SionError, match=variable) as raised:
        open_model("local:m")
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize(("spec", "key"), [("groq:m", KEY), ("local:m", None)])
async def test_what_is_meant_for_openai_reaches_no_other_server(spec, key):
    environment = {
        "OPENAI_API_KEY": "hidden-key",
        "OPENAI_ADMIN_KEY": "hidden-admin",
        "OPENAI_ORG_ID": "hidden-organization",
        "OPENAI_CUSTOM_HEADERS": "X-Gateway: hidden-token\nauthorization: Bearer hidden",
    }
    async with served(spec, Answer("Hi."), key=key, **environment) as (model, server):
        await model.reply(prompt())
    (headers,) = server.headers
    assert "hidden" not in str(headers)
    assert headers.get("Authorization") == (key and f"Bearer {key}")


def test_no_sdk_is_imported_until_a_model_needs_it():
    code = "import sys, sion.agent.models; assert not {'anthropic', 'openai'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
