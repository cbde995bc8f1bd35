import itertools

import pytest

from sion.channels import Author
from sion.work.gate import cell_of, is_stop
from sion.work.rules import Admission, Mode, Rule, Rules, Watch, parse_rule

IGNORE, INFERRED, EXPLICIT = Admission
AUTHORS = {
    "listed": Author("Dana", ("42", "dana")),
    "unlisted": Author("dana", ("43",)),
    "listed bot": Author("lint[bot]", ("lint[bot]",), is_bot=True),
    "bot with no sign": Author("Cron", ("cron",)),
    "other bot": Author("Tidy", ("tidy",), is_bot=True),
}


def test_every_cell_under_every_setting():
    weaker = (IGNORE, INFERRED)
    for aside, asking, overheard in itertools.product(weaker, Admission, weaker):
        watch = Watch(("cron", "dana", "tidy"), ("cron", "lint[bot]"), aside, asking, overheard)
        assert {
            name: [cell_of(watch, author, addressed).admission for addressed in (True, False)]
            for name, author in AUTHORS.items()
        } == {
            "listed": [EXPLICIT, aside],
            "unlisted": [asking, overheard],
            "listed bot": [INFERRED, INFERRED],
            "bot with no sign": [INFERRED, INFERRED],
            "other bot": [IGNORE, IGNORE],
        }


@pytest.mark.parametrize(
    "text",
    [
        *("stop", " Stop. ", "/stop", "/stop@sion_bot", "@sion-helper, please CANCEL"),
        *("stop please!", "!stop", "@sion.bot stop.", "@sion:example.org: stop"),
    ],
)
def test_a_stop(text):
    assert is_stop(text)


@pytest.mark.parametrize(
    "text", ["don't stop", "stop the server", "`@sion-helper stop`", "> stop", "stop?", "s top", ""]
)
def test_no_stop(text):
    assert not is_stop(text)


def test_equal_rules_have_one_version_and_any_change_has_another():
    a, b = Rule("A."), Rule("B.")
    assert Rules(rules={"a": a, "b": b}).version() == Rules(rules={"b": b, "a": a}).version()
    others = (
        *(Rules(), Rules(Mode.AUTO), Rules(rules={"a": a}), Rules(rules={"a": Rule("A.", True)})),
        *(Rules(watches={"w": Watch()}), Rules(watches={"w": Watch(("dana",))})),
    )
    assert len({each.version() for each in others}) == len(others)
    assert parse_rule(" Triage = a=b ") == ("triage", "a=b")
