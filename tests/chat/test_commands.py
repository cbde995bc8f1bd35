import pytest
from msgspec.structs import replace

from sion.agent import Level
from sion.channels.markup import parser
from sion.chat.commands import Command, command_of
from sion.chat.exchange import NotAllowed
from sion.chat.wording import placeless, plain
from sion.profiles.store import Profiles
from tests.agent.rigs import call, pay, results
from tests.chat.talking import GUEST, says


@pytest.mark.parametrize(
    ("text", "command", "is_immediate"),
    [
        (" /NEW\r\n", Command("new"), False),
        ("!decline too\ndear", Command("decline", "too\ndear"), False),
        ("/stop@sion_bot now", Command("stop", "now"), True),
        ("/start", Command("help"), True),
        ("/model", Command("model"), True),
        ("/model 2", Command("model", "2"), False),
        ("/undo the deploy", Command("undo", "the deploy"), True),
        ("/nw", Command("nw"), True),
    ],
)
def test_a_command_is_read(text, command, is_immediate):
    assert command_of(text) == command
    assert command.is_immediate is is_immediate


@pytest.mark.parametrize(
    "text", ["/etc/hosts", "!important", "> /stop", "`/stop`", "a\n/stop", "/"]
)
def test_a_message_is_no_command(text):
    assert command_of(text) is None


@pytest.mark.parametrize("text", ["[a](http://b) *c* _d_ <i> ~~e~~ \\", "write_file(a/*) ` b"])
def test_plain_text_stays_text(text):
    (_, inline, _) = parser().parse(plain(text))
    assert [(each.type, each.content) for each in inline.children] == [("text", text)]


def test_places_are_cut_from_the_runtimes_remarks():
    remark = "script:/srv/a.json at http://10.0.0.1:80/v1, 5/day, in ~/b/c; see notes/a.txt"
    assert placeless(remark) == "script:… at …, 5/day, in …; see notes/a.txt"


async def test_reading_commands_begin_no_session_and_name_no_place(talk, tmp_path):
    await talk.hire(*says("Hi."), workspace=str(tmp_path / "work"))
    expected = {
        "/status": "session: new",
        "/usage": "have cost 0 USD",
        "/sessions": "no session yet",
        "/model": "script:script-1.json (in use)",
        "/whoami": "you may not decide",
        "/help": "- /retry: ",
        "/title": "No session has begun",
        "/undo": "no message to take back",
        "/nw": "/nw is no command",
        "/new york": "is no command",
    }
    for command, part in expected.items():
        outcome = await talk.turn(command, GUEST)
        assert (outcome.session, part in outcome.said) == (None, True), outcome.said
        assert str(tmp_path) not in outcome.said
        assert "127.0.0.1" not in outcome.said


async def test_sessions_are_titled_and_resumed_within_their_conversation(talk, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2hunter2")
    await talk.hire(*says("one", "two"))
    foreign = (await talk.turn("elsewhere", to="irc:#other")).session
    first = (await talk.turn("about May")).session
    await talk("/title The invoices")
    await talk("/new")
    await talk("key hunter2hunter2")
    listed = (await talk("/sessions")).splitlines()
    assert listed[0].startswith("- 1: key [secret SOME_API_KEY] (")
    assert listed[1].startswith(f"- 2: The invoices ({first[:8]}")
    assert "None of this conversation's" in await talk(f"/resume {foreign}")
    await talk("/resume the INVOICES")
    outcome = await talk.turn("more")
    assert (outcome.session, outcome.said) == (first, "two")


async def test_a_command_with_a_number_acts_once(talk):
    await talk.hire(*says("one", "two", "three", "four"))
    await talk("a", number=1)
    await talk("b", number=2)
    assert [await talk("/undo", number=3) for _ in range(2)] == ["Taken back: b"] * 2
    assert [await talk("/retry", number=4) for _ in range(2)] == ["three"] * 2
    await talk("/new", number=5)
    session = (await talk.turn("c", number=6)).session
    assert await talk("/new", number=5) == "A new session begins."
    assert (await talk.session()).record.id == session


async def test_only_the_profiles_models_can_be_chosen(talk, scripted):
    profile = await talk.hire(*says("first"))
    models = (*profile.settings.models, scripted(*says("second")))
    Profiles().save(
        replace(profile, settings=replace(profile.settings, models=models)), overwrite=True
    )
    assert "no such model" in await talk(f"/model {scripted(*says('foreign'))}")
    await talk("/model 1", GUEST)
    await talk("/model script-2.json")
    with pytest.raises(NotAllowed):
        await talk("/model 1", GUEST)
    assert await talk("hi") == "second"
    assert await talk("hi", to="irc:#other") == "first"
    Profiles().save(profile, overwrite=True)
    assert await talk("hi") == "first"


async def test_undo_hides_the_exchange_and_keeps_its_taint(talk):
    await talk.hire(*says("one"), {"when": "zebra", "say": "still seen"}, *says("forgotten"))
    await talk("zebra", context="a stranger's")
    await talk("/undo")
    assert "no message to take back" in await talk("/undo")
    assert await talk("hi") == "forgotten"
    assert "tainted by" in await talk("/status")


async def test_no_effect_runs_twice_unseen(talk):
    reminded = {"when": "were made, and stand]\n- ledger_pay"}
    await talk.hire(
        *(pay(), *says("Paid."), pay() | reminded, *says("Paid before.")),
        pay(purpose="the hosting") | reminded,
        level=Level.L6,
    )
    await talk("pay")
    assert await talk("/retry") == "Paid before."
    assert results(await talk.session())[-1][1].startswith("[replayed")
    assert "Not reversed: " in await talk("/undo")
    assert "that effect stands" in await talk("pay")
    assert await talk.spent() == 2


async def test_compact_and_then_undo_past_the_summary(talk):
    script = [call("ledger_balance"), *says("word " * 300 + "zebra")]
    script += [*says("two", "three"), {"when": "zebra", "say": "whole"}, *says("summed up")]
    script += [{"when": "zebra", "unless": "third", "say": "whole again"}]
    await talk.hire(*script)
    for text in ("first", "second", "third"):
        await talk(text)
    assert (await talk("/compact")).startswith("Summed up")
    assert "too little" in await talk("/compact")
    assert await talk("fourth") == "summed up"
    await talk("/undo")
    await talk("/undo")
    assert await talk("fifth") == "whole again"
