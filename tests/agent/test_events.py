import json
import unicodedata

from hypothesis import example, given
from hypothesis import strategies as st

from sion.agent.events import Answered, Called, Said, transcript_line
from sion.agent.messages import Call, CallResult


@given(st.text(max_size=30))
@example("\x1b]0;title\x07\x9b2J\r\x7f\u202e\u2028\U000e0041\nsession 1: done")
def test_no_text_steers_the_terminal_or_starts_a_line(text):
    call = transcript_line(Called(Call("c", "tool", {text: text})))
    result = transcript_line(Answered(CallResult("c", "ok", text)))
    first, *rest = transcript_line(Said(text)).split("\n")
    for line in (call, result, first, *rest):
        assert not any(unicodedata.category(each) in ("Cc", "Zl", "Zp") for each in line)
        assert not {"\u202e", "\U000e0041"} & set(line)
    assert all(line.startswith(" " * 7) for line in rest)
    assert json.loads(call.removeprefix("  → tool ")) == {text: text}


def test_ordinary_text_is_left_alone():
    assert transcript_line(Said("Привет 👩‍💻\r\nzwei")) == "agent: Привет 👩‍💻\n       zwei"


def test_a_long_result_is_cut_and_a_long_call_is_not():
    long = "x" * 500
    assert transcript_line(Answered(CallResult("c", "ok", long))) == f"  ← {long[:400]}…"
    assert long in transcript_line(Called(Call("c", "tool", {"text": long})))
