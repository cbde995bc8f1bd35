import pytest
from mcp_types import CallToolResult

from sion.agent.mcp.results import bounded, call_text
from tests.agent.mcp.stage import text


def shown(*content, **more):
    return call_text(CallToolResult.model_validate({"content": list(content)} | more))


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        ([], {"a": 1}, '{"a":1}'),
        (["Found.", '{\n "a": 1\n}'], {"a": 1}, 'Found.\n{"a":1}'),
        (['{"a": true}'], {"a": 1}, '{"a": true}\n{"a":1}'),
        (["hello"], {"result": "hello"}, "hello"),
        (["5"], {"result": 5}, "5"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        ([], {"result": []}, '{"result":[]}'),
        (["[" * 5000], 0, "[" * 5000 + "\n0"),
    ],
    ids=range(8),
)
def test_data_is_shown_once(texts, data, expected):
    assert shown(*map(text, texts), structuredContent=data) == expected


def test_what_is_not_text_is_described():
    assert shown(
        {"type": "image", "data": "A" * 4000, "mimeType": "image/png"},
        {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "a:1", "blob": "AAAA", "mimeType": "font/ttf"}},
        {"type": "resource", "resource": {"uri": "a:2", "text": "Words."}},
        {"type": "resource_link", "uri": "a:3", "name": "Third"},
    ).splitlines() == [
        "(image, image/png, 3,000 bytes, not shown)",
        "(audio, audio/wav, 1 bytes, not shown)",
        "(resource a:1, font/ttf, 3 bytes, not shown)",
        "(resource a:2)",
        "Words.",
        "(link to resource a:3: Third)",
    ]


def test_an_empty_result_says_so():
    assert bounded(shown()) == "(no content)"
