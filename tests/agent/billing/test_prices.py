import re
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given
from hypothesis import strategies as st

from sion.agent.billing.prices import Prices, context_window, worst_cost
from sion.agent.messages import Usage
from sion.agent.models.providers import PROVIDERS
from sion.agent.vault import Vault
from sion.errors import SionError
from tests.agent.billing.rigs import Clock

pytestmark = pytest.mark.usefixtures("keys")

NOW = Clock()()
SONNET = "anthropic:claude-sonnet-4-5"
THOUSAND_EACH = Usage(1000, 1000)


def cost(name, *overrides, usage=THOUSAND_EACH, at=NOW):
    price = Prices(overrides).of(name)
    return price and price.cost(usage, at)


def test_each_kind_of_token_has_its_rate():
    usage = Usage(input=1000, output=100, cache_read=50_000, cache_write=2000)
    assert cost(SONNET, usage=usage) == 3 * 1000 + 15 * 100 + 0.3 * 50_000 + 3.75 * 2000


def test_a_long_prompt_is_dearer_also_when_it_is_cached():
    assert cost(SONNET, usage=Usage(cache_read=200_000)) == 60_000
    assert cost(SONNET, usage=Usage(input=10, cache_read=200_000)) == 120_000 + 60


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("openai:gpt-4o", "openai", "gpt-4o"),
        ("openai-chat:gpt-4o", "openai", "gpt-4o"),
        ("openai-responses:GPT-4o-2024-08-06", "openai", "gpt-4o"),
        ("gemini:gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("gemini:models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("xai:grok-3", "x-ai", "grok-3"),
        ("openrouter:openai/gpt-4o", "openrouter", "openai/gpt-4o"),
        ("openrouter:deepseek-chat:free", "openrouter", "deepseek-chat:free"),
    ],
)
def test_a_prefix_finds_its_provider_in_the_table(name, provider, model):
    listed = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=1000, output_tokens=1000),
        model,
        provider_id=provider,
        genai_request_timestamp=datetime.fromtimestamp(NOW, UTC),
    )
    assert cost(name) == listed.total_price * 10**6


@pytest.mark.parametrize(
    "name",
    [
        "openrouter:openrouter/auto",
        "openai:text-embedding-3-small",
        "anthropic:no-such-model",
        "nobody:gpt-4o",
        "local:gpt-4o",
    ],
)
def test_a_price_that_the_table_lacks_is_not_zero(name):
    assert cost(name) is None


@pytest.mark.parametrize("prefix", sorted(PROVIDERS.keys() - {"local"}))
def test_every_provider_has_prices(prefix):
    url = PROVIDERS[prefix].url
    listed = next(each for each in providers if re.match(each.api_pattern, url))
    folder = "accounts/fireworks/models/" if prefix == "fireworks" else ""
    assert any(cost(f"{prefix}:{folder}{model.id}") for model in listed.models)


def test_the_table_says_nothing_of_another_server(monkeypatch):
    assert context_window("openai:gpt-4o") == 128_000
    assert context_window("local:gpt-4o") is None
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1")
    assert cost("openai:gpt-4o") == 12_500
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert cost("openai-chat:gpt-4o") is context_window("openai:gpt-4o") is None
    assert cost("openai:gpt-4o", "1,1") == 2000
    Vault("credential").put("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    assert cost(SONNET) is None


def test_a_given_price():
    assert cost("local:a", " $2 , 10 USD ") == 12_000
    assert cost("local:a", "2,10", "LOCAL:A#high = 1,1") == 2000
    assert cost("local:qwen3:8b", "qwen3:8b=1,1") == 2000
    assert cost("local:b", "local:a=1,1") is None
    assert cost("local:a", "4,0", usage=Usage(cache_read=10, cache_write=100)) == 40 + 500
    assert cost("script:x", "2,10") == 0


def test_only_a_price_that_names_a_model_lowers_the_tables():
    assert cost(SONNET, "0,0") == 18_000
    assert cost(SONNET, "10,10") == 20_000
    assert cost(SONNET, f"{SONNET}=0,0") == 0


def test_a_cost_is_rounded_up():
    assert cost("local:a", "0.000001,0", usage=Usage(input=1)) == 1
    assert cost("openai:gpt-4o", usage=Usage(input=1)) == 3


@pytest.mark.parametrize(
    "overrides",
    [[""], ["3"], ["3,"], ["3,15,1"], ["=3,15"], ["m=-3,15"], ["nan,1"], ["1,2", "1,3"]],
    ids=str,
)
def test_a_bad_price_is_refused(overrides):
    with pytest.raises(SionError, match="price"):
        Prices(overrides)


def test_the_worst_case_foresees_a_dearer_hour():
    price = Prices().of("deepseek:deepseek-chat")
    cheap, dear = Clock("2027-03-30T00:29Z")(), Clock("2027-03-30T00:31Z")()
    assert price.cost(THOUSAND_EACH, cheap) < price.cost(THOUSAND_EACH, dear)
    assert worst_cost(price, 1000, 1000, cheap) == price.cost(THOUSAND_EACH, dear)


@given(
    st.sampled_from([SONNET, "openai:gpt-4o", "gemini:gemini-2.5-pro", "deepseek:deepseek-chat"]),
    st.sampled_from([(), ("2.7,0.3",)]),
    st.builds(Usage, *[st.integers(0, 150_000)] * 4),
    st.integers(0, 100_000),
)
def test_no_usage_within_the_counts_costs_more_than_the_worst_case(name, overrides, usage, slack):
    price = Prices(overrides).of(name)
    worst = worst_cost(price, usage.total - usage.output + slack, usage.output, NOW)
    assert price.cost(usage, NOW + 60) <= worst


def test_scripts_and_local_models_do_not_load_the_table():
    code = """
import sys
from sion.agent.billing.metered import Prices
from sion.agent.billing.prices import context_window
for name in "script:x", "local:x":
    Prices(["1,1"]).of(name), context_window(name)
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
