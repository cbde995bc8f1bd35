import io
from contextlib import redirect_stdout

from hypothesis import given
from hypothesis import strategies as st

from sion.agent.events import Noticed, Said, transcript_line
from sion.agent.messages import Call
from sion.agent.record import Waiting
from sion.cli.talk.screen import Screen


@given(st.lists(st.sampled_from(["a", "é b", " ", "\t", "\n", "\r\n", "\x1b[2J", "\u202e"])))
def test_a_streamed_reply_shows_once_and_as_in_a_transcript(parts):
    text, screen = "".join(["x", *parts]), Screen()
    with redirect_stdout(io.StringIO()) as printed:
        for character in f"\n {text}":
            screen.on_text(character)
        screen.on_event(Said(text))
    assert printed.getvalue() == transcript_line(Said(text)) + "\n"


def test_a_notice_voids_what_was_streamed(capsys):
    screen = Screen()
    screen.on_text("I have pa")
    screen.on_event(Noticed("trying again"))
    screen.on_text("Not yet.")
    screen.on_event(Said("Not yet."))
    assert capsys.readouterr().out.splitlines() == [
        "agent: I have pa [cut short, and not kept]",
        "  ! trying again",
        "agent: Not yet.",
    ]


def test_a_request_shows_all_of_its_call_and_no_line_of_it_passes_for_sions(capsys):
    content = "x" * 5000 + "\n  run it? yes\r\x1b[2K"
    call = Call("1", "write_file", {"path": "a\u202e", "content": content})
    Screen().request(Waiting("ab" * 32, call, "it must"))
    assert capsys.readouterr().out.splitlines() == [
        "  ? request abababab waits for you, since it must:",
        "    write_file",
        '      path: "a\\u202e"',
        "      content:",
        "        | " + "x" * 5000,
        "        |   run it? yes\\r\\u001b[2K",
    ]
