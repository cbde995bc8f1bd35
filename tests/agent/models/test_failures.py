import json
import socket
import time
import traceback
from email.utils import formatdate

import pytest
from aiohttp import web

from sion.agent.messages import Note
from sion.agent.models import Fault, ModelFailure, connection
from sion.agent.models.failures import Failures, ServerError
from sion.agent.models.providers import find_endpoint
from tests.agent.models.remotes import APIS, CHAT, RESPONSES, opened, prompt, served
from tests.model_servers import KEY, Answer, Failure, Stream, model_server
from tests.model_servers.apis import chunk

BUSY, DENIED, REJECTED, TOO_LONG = Fault
every_api = pytest.mark.parametrize("spec", APIS)


async def failure_of(model, asked=None):
    with pytest.raises(ModelFailure) as raised:
        await model.reply(asked or prompt())
    assert model.name in str(raised.value)
    return raised.value


def meaning(body, status, headers=None):
    return Failures(find_endpoint("local:m")).of_error(ServerError(body, status, headers))


@every_api
async def test_errors_are_told_apart_and_nothing_is_retried(spec):
    cases = [
        (Failure(429, type="rate_limit_error", headers={"Retry-After": "11"}), BUSY, 11, "rate"),
        (Failure(529, "Overloaded", "overloaded_error"), BUSY, 0, "overloaded"),
        (Failure(500, headers={"x-should-retry": "true"}), BUSY, 0, "HTTP 500"),
        (Failure(429, "The month's quota is spent."), DENIED, 0, "spent quota"),
        (Failure(403), DENIED, 0, "denied access"),
        (Failure(404, "model: nope", "not_found_error"), DENIED, 0, "check its name"),
        (Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"), TOO_LONG, 0, "room"),
        (Failure(400, "tools.0: bad schema"), REJECTED, 0, "bad schema"),
    ]
    async with served(spec, *(case[0] for case in cases)) as (model, server):
        for _, fault, wait, words in cases:
            failure = await failure_of(model)
            assert (failure.fault, failure.wait_seconds, failure.may_be_billed) == (
                fault,
                wait,
                False,
            )
            assert words in str(failure)
    assert len(server.requests) == len(cases)


@every_api
async def test_a_broken_stream_gives_no_reply_and_may_be_billed(spec):
    breaks = [Failure(529, "Overloaded", "overloaded_error"), "end", "hang up"]
    answers = [Answer("Half of it", [("balance", {})], breaks=each) for each in breaks]
    answers += [Stream(["event: message_start\ndata: {not json"]), Stream(["event: a\ndata: [1]"])]
    async with served(spec, *answers, Answer("Whole.")) as (model, _):
        for words in ("Overloaded", "ended before", "connection was lost", "no JSON", "shape"):
            failure = await failure_of(model)
            assert (failure.fault, failure.may_be_billed) == (BUSY, True)
            assert words in str(failure)
        assert (await model.reply(prompt())).text == "Whole."


@every_api
async def test_silence(spec):
    async with served(spec, Answer("A", breaks="silence"), SION_MODEL_TIMEOUT="0.2") as (model, _):
        failure = await failure_of(model)
    assert (failure.fault, failure.may_be_billed) == (BUSY, True)
    assert "SION_MODEL_TIMEOUT" in str(failure)


@every_api
async def test_a_wrong_key_is_named_and_never_shown(spec):
    wrong = "sk-wrong-key-that-the-server-echoes"
    async with served(spec, Answer(), ANTHROPIC_API_KEY=wrong, OPENAI_API_KEY=wrong) as (model, _):
        failure = await failure_of(model)
    assert failure.fault is DENIED
    assert "_API_KEY, or store it with `sion agent credential add" in str(failure)
    assert "Incorrect API key provided: [secret" in str(failure)
    assert wrong not in "".join(traceback.format_exception(failure))


async def test_a_servers_words_are_short_printable_and_hold_no_piece_of_the_key():
    async with served(CHAT, Failure(400, f"\x1b[2J\n{'x' * 380} {KEY} {'y' * 9000}")) as (model, _):
        message = str(await failure_of(model))
    assert message.isprintable()
    assert len(message) < 600
    assert KEY[:6] not in message


@pytest.mark.parametrize(
    ("spec", "event", "fault", "billed"),
    [
        (RESPONSES, {"type": "error", "code": "context_length_exceeded"}, TOO_LONG, False),
        (RESPONSES, {"type": "error", "error": {"type": "insufficient_quota"}}, DENIED, False),
        (CHAT, {"error": {"code": 429, "message": "Slow down."}}, BUSY, False),
        (CHAT, {"error": "out of memory"}, BUSY, True),
        (CHAT, chunk("error", content="Half"), BUSY, True),
    ],
)
async def test_an_error_inside_a_stream_has_its_own_meaning(spec, event, fault, billed):
    async with served(spec, Stream([event])) as (model, _):
        failure = await failure_of(model)
    assert (failure.fault, failure.may_be_billed) == (fault, billed)


async def test_a_finished_answer_is_kept_though_its_usage_is_lost():
    async with served(CHAT, Stream([chunk("stop", content="Whole.")], "hang up")) as (model, _):
        reply = await model.reply(prompt())
    assert (reply.text, reply.usage) == ("Whole.", None)


async def test_a_stream_is_given_up_one_byte_past_its_limit(monkeypatch):
    event = f"data: {json.dumps(chunk('stop', content='Hi'))}"
    size = len(f"{event}\n\n")
    async with served(CHAT, Stream([event])) as (model, _):
        monkeypatch.setattr(connection, "STREAM_BYTES_MAX", size)
        assert (await model.reply(prompt())).text == "Hi"
        monkeypatch.setattr(connection, "STREAM_BYTES_MAX", size - 1)
        assert f"over {size - 1} bytes" in str(await failure_of(model))


async def test_a_prompt_that_is_no_unicode_is_not_sent():
    async with served(CHAT, Answer()) as (model, server):
        assert (await failure_of(model, prompt(Note("\udc80")))).fault is REJECTED
    assert server.requests == []


@every_api
async def test_no_connection(spec):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        async with served(spec, Answer(), ANTHROPIC_BASE_URL=url, OPENAI_BASE_URL=url) as (
            model,
            _,
        ):
            failure = await failure_of(model)
    assert (failure.fault, failure.may_be_billed) == (BUSY, False)
    assert f"cannot be reached at {url}" in str(failure)


@every_api
async def test_what_is_no_model_server_and_a_redirect_that_is_not_followed(spec):
    async with model_server(lambda body: Answer("Caught."), key=None) as other:
        answers = [
            web.Response(text="<html>Welcome</html>", content_type="text/html"),
            web.json_response({"hello": "world"}),
            web.Response(status=404, text="404 page not found"),
            web.Response(status=307, headers={"Location": f"{other.url}/chat/completions"}),
        ]
        async with served(spec, *answers) as (model, _):
            for _ in answers:
                failure = await failure_of(model)
                assert (failure.fault, failure.may_be_billed) == (DENIED, False)
                assert "found no model API" in str(failure)
                assert "_BASE_URL" in str(failure)
    assert other.requests == []


async def test_a_base_url_without_its_path():
    async with (
        model_server(lambda body: Answer()) as server,
        opened("local:m", {"SION_LOCAL_MODEL_URL": server.root}) as model,
    ):
        assert "looks like http://127.0.0.1:11434/v1" in str(await failure_of(model))


QUOTA = "You exceeded your current quota, please check your plan and billing details."


def error(message, **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (429, error(QUOTA, type="insufficient_quota"), DENIED),
        (429, [error(QUOTA, details=[{"quotaId": "RequestsPerMinutePerProject"}])], BUSY),
        (429, [error(QUOTA, details=[{"quotaId": "RequestsPerDayPerProject"}])], DENIED),
        (429, error("No.", details={"error_code": "enforced_spend_limit_reached"}), DENIED),
        (429, error("Rate limit reached. Add a payment method at /account/billing."), BUSY),
        (429, error("Request too large for gpt-4o on tokens per min"), TOO_LONG),
        (429, error("You have passed your token limit for this minute."), BUSY),
        (400, error("Your credit balance is too low to access the API."), DENIED),
        (402, error("Insufficient Balance"), DENIED),
        (400, [error("API key not valid. Please pass a valid API key.")], DENIED),
        (400, error("Too much.", code="context_length_exceeded"), TOO_LONG),
        (400, error("request (9000 tokens) exceeds the available context size"), TOO_LONG),
        (400, [error("The input token count (2000000) exceeds the maximum")], TOO_LONG),
        (413, "<html>Request Entity Too Large</html>", TOO_LONG),
        (404, error("model 'qwen9' not found"), DENIED),
        (400, {"message": "Invalid model: nope", "type": "invalid_model"}, DENIED),
        (400, error("gemma3 does not support tools"), REJECTED),
        (422, {"detail": [{"msg": "Field required"}]}, REJECTED),
        (503, error("Loading model"), BUSY),
        (502, None, BUSY),
    ],
)
def test_the_services_own_words(status, body, fault):
    assert meaning(body, status).fault is fault


def test_only_a_gateways_timeout_may_have_been_billed():
    assert [meaning(None, status).may_be_billed for status in (503, 504)] == [False, True]


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, None, 1.5),
        ({}, [error("Wait.", details=[{"retryDelay": "41s"}])], 41),
        ({"retry-after": "1e99"}, None, 86_400),
        *(({"retry-after": text}, None, 0) for text in ("-5", "nan", "soon", formatdate(0))),
    ],
)
def test_the_stated_wait(headers, body, seconds):
    assert meaning(body, 429, headers).wait_seconds == seconds


def test_a_wait_until_a_date():
    headers = {"retry-after": formatdate(time.time() + 300, usegmt=True)}
    assert 240 < meaning(None, 429, headers).wait_seconds <= 300
