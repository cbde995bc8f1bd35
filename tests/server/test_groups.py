import re
from pathlib import Path

from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from sion.profiles.store import Profiles
from sion.server import groups


async def test_the_description_is_valid_and_says_what_needs_a_token(served):
    validate(served.description)
    page = (Path(__file__).parents[2] / "docs" / "serve.md").read_text()
    for path, operations in served.description["paths"].items():
        for method, operation in operations.items():
            line = f"{method.upper()} {path}"
            async with served.request(re.sub("{.*?}", "x", line), token="") as response:
                assert (response.status == 401) == ("security" in operation), line
            assert f"`{line}`" in page or path.startswith(("/v1/accounts", "/v1/trust"))


async def test_the_trust_routes_need_no_token(served):
    served.token = "wrong"
    assert (await served("GET /v1/trust"))["chain"] == served.profile.chain
    await served(f"GET /v1/trust/agents/{served.profile.agent}")
    assert "64 hex digits" in await served("GET /v1/trust/receipts/x", status=400)
    await served("GET /v1/trust/agents/helper", status=404)
    Profiles().remove("helper")
    assert "no profile yet" in await served("GET /v1/trust", status=503)


async def test_metrics_count_and_name_nothing(served):
    await served.say("Hi")
    await served.say("Hi", to="heron", status=404)
    await served("GET /heron", status=404)
    assert (await served("GET /health", token=""))["status"] == "ok"
    async with served.request("HEAD /health", token="") as response:
        assert response.status == 200
    async with served.request("GET /metrics", token="") as response:
        text = await response.text()
    samples = (x for family in text_string_to_metric_families(text) for x in family.samples)
    values = {(each.name, *each.labels.values()): each.value for each in samples}
    assert values["sion_http_requests_total", "send_message", "404"] == 1
    assert (values["sion_turns_total", "done"], values["sion_turns_open",]) == (1, 0)
    assert "heron" not in text
    assert "helper" not in text


async def test_open_requests_are_bounded_for_each_group(served, listener, monkeypatch):
    monkeypatch.setattr(groups, "REQUESTS_MAX", 1)
    served.keep("local:any")
    listener.go.clear()
    async with served.stream("Think.") as response:
        await served.say("/status", status=429)
        await served("GET /health")
        listener.go.set()
        await response.read()
