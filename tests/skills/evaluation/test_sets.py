import json
import re

import pytest

from sion.crypto.bundle import bundle_root
from sion.errors import SionError
from sion.skills.evaluation.sets import SET_BYTES_MAX, EvalSet
from tests.skills.cases import EXAMPLES, case, set_bytes, set_of

ORDERS = {"name": "orders"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_set_reads_alike_however_it_is_saved_and_goes_by_its_bytes(encoding):
    plain = EvalSet.read(EXAMPLES / "refunds-evals.json")
    data = plain.data.decode().replace("\n", "\r\n").encode(encoding)
    saved = EvalSet.decode(data)
    assert (saved.skill, saved.about) == ("refunds", "refunds the buyer only")
    assert saved.cases == plain.cases
    assert saved.digest == bundle_root(data) != plain.digest


def test_names_and_keywords_are_tidied_and_inputs_are_not():
    def written(name, effect, done):
        called = {"called": {"tool": name, "with": {"name": " Erin "}}}
        return set_of(case(name, [done, called], tools=[{"name": name, "effect": effect}])).cases

    (tidied,) = written(" pay ", "Spend ", "DONE")
    assert (tidied,) == written("pay", "spend", "done")
    assert tidied.checks[1].called.fields == {"name": " Erin "}


@pytest.mark.parametrize(
    "check",
    [
        {"asked": "pay"},
        {"called": {"tool": "pay"}},
        {"not_called": {"tool": "pay"}},
        {"before": {"first": "skill_read", "then": "pay"}},
    ],
)
def test_a_check_of_a_tool_that_the_case_lacks_is_warned_of(check):
    cases = set_of(case("has", [check], tools=[{"name": "pay"}]), case("lacks", ["done", check]))
    assert list(cases.warnings()) == [
        """case "lacks" checks calls of 'pay', which is none of its tools: skill_read, skill_file"""
    ]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def answering(**answer):
    return case(tools=[ORDERS | {"answers": [answer]}])


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        (case(notes="x"), ": object contains unknown field `notes`"),
        (case(task=" "), ", task: expected some text"),
        (case(task="x" * 200_001), ", task: expected `str` of length <= 200000"),
        (case(task="\ud83d"), ", task: it holds half a surrogate pair"),
        (case(checks=[]), ", checks: it has no check"),
        (case(checks=["done"] * 65), ", checks: expected `array` of length <= 64"),
        (case(checks=["finished"]), ", checks[0]: invalid enum value 'finished'; a check is"),
        (case(checks=[{}]), ", checks[0]: a check is"),
        (case(checks=[{"says": "a", "at_most_calls": 0}]), ", checks[0]: a check is"),
        (case(checks=[{"says": ""}]), ", checks[0].says: expected some text"),
        (case(checks=[{"at_most_calls": -1}]), ", checks[0].at_most_calls: expected `int` >= 0"),
        (
            case(checks=[{"before": {"first": "skill_read", "then": "skill_read"}}]),
            ', checks[0]: "first" and "then" are the same tool',
        ),
        (case(tools=[ORDERS, ORDERS]), ", tools[1]: two tools are named orders"),
        (case(tools=[{"name": "a\nb"}]), r", tools[0]: 'a\nb' cannot name a tool"),
        (case(tools=[{"name": "skill_read"}]), ", tools[0]: skill_read is the runtime's own"),
        (case(tools=[ORDERS | {"effect": "pay"}]), ", tools[0].effect: invalid enum value 'pay'"),
        (answering(say="x"), ", tools[0].answers[0]: object contains unknown field `say`"),
        (answering(says="x", error="y"), ', tools[0]: an answer has a text in both "says"'),
        (answering(when={"n": float("nan")}), ", tools[0].answers[0].when.n: nan is no number"),
        (answering(when={"n": nested(40)}), ", tools[0].answers[0].when.n[0][0]"),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_a_bad_case_is_refused_with_its_id_and_field(written, complaint):
    with pytest.raises(SionError, match=re.escape(f'the evaluation set, case "basic"{complaint}')):
        set_of(case("first"), written)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b'{"cases": [\n  {"id": 1},\n]}', "is not JSON: line [23]"),
        (b"\xff\xff", "not text in a known encoding"),
        (b"[]", "expected `object`, got `array`"),
        (b"[" * 100_000, "nested over 32 deep"),
        (b" " * (SET_BYTES_MAX + 1), "over 8 MiB"),
        (set_bytes(), "has 0 cases; give it 1 to 200"),
        (set_bytes(*map(case, map(str, range(201)))), "has 201 cases"),
        (set_bytes(case(), skil="x"), "unknown field `skil`"),
        (set_bytes(case(), {"task": "x"}), "case 2: object missing required field `id`"),
        (set_bytes(case(), case("basic ")), 'case "basic", id: two cases have it'),
        (set_bytes(case()).replace(b'"task"', b'"task": "x", "task"'), "'task' is given twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_set_is_refused(data, complaint):
    with pytest.raises(SionError, match=complaint):
        EvalSet.decode(data)
