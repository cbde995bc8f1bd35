import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.agent.billing.tokens import counted, input_tokens_max
from sion.agent.messages import Call, CallResult, Note, PersonMessage, Reply, Usage
from sion.agent.models import Prompt
from sion.agent.policy import Effect
from sion.agent.tools import Tool, object_schema

TOOL = Tool("look", "Looks.", object_schema(at={"type": "string"}), Effect.READ, None)
LONG = Prompt(
    "Be brief.",
    [
        PersonMessage("word " * 20_000),
        Reply(calls=(Call("1", "look", {"at": "it"}),)),
        CallResult("1", "ok", "Seen."),
    ],
    [TOOL],
)


@given(st.text(), st.integers(1, 2000))
def test_every_byte_may_be_a_token_wherever_it_stands(piece, times):
    text, empty = piece * times, input_tokens_max(Prompt("", []))
    size = len(text.encode())
    for prompt, least in [
        (Prompt(text, []), size),
        (Prompt("", [PersonMessage(text), Note(text), CallResult("1", "ok", text)]), 3 * size),
        (Prompt("", [Reply(text, model_state=text)]), 2 * size),
        (Prompt("", [Reply(calls=(Call("1", "t", {"a": text}),))]), len(json.dumps(text))),
        (Prompt("", [], [replace(TOOL, description=text, schema={"const": text})]), 2 * size),
    ]:
        assert input_tokens_max(prompt) - empty >= least


def test_text_that_grows_when_it_is_normalised():
    assert input_tokens_max(Prompt("\ufdfa" * 1000, [])) > 33_000


def test_half_a_surrogate_pair_is_no_error():
    prompt = Prompt("\ud800", [PersonMessage("\ud800")])
    assert input_tokens_max(prompt, counted(prompt, 5)) < input_tokens_max(prompt)


def test_sealed_reasoning_counts_for_all_that_was_written():
    reply = Reply("Yes.", model_state="sealed", usage=Usage(output=9000))
    assert input_tokens_max(Prompt("", [reply])) > 9000


def test_what_the_provider_has_counted_is_not_guessed_again():
    longer = replace(LONG, messages=[*LONG.messages, Note("x" * 5000)])
    assert input_tokens_max(longer) > 105_000
    assert 25_000 < input_tokens_max(longer, counted(LONG, 20_000)) < 27_000


@pytest.mark.parametrize(
    "change",
    [
        {"system": "Be brie!."},
        {"tools": [replace(TOOL, description="Stares")]},
        {"tools": [replace(TOOL, schema=object_schema(to={"type": "string"}))]},
        {"messages": [PersonMessage("7;q#z" * 20_000), *LONG.messages[1:]]},
        {"messages": LONG.messages[:1]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_count_of_another_start_is_not_used(change):
    changed = replace(LONG, **change)
    assert input_tokens_max(changed, counted(LONG, 20_000)) == input_tokens_max(changed)
