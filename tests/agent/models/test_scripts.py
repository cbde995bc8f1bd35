import pytest

from sion.agent import ScriptedModel
from sion.agent.models.scripts import Step, parse_script, read_script
from sion.errors import SionError


def with_input(text):
    return '[{"call": "x", "input": {"a": ' + text + "}}]"


BAD = {
    "is empty": " \n",
    "line 2, column 1, at 'nope]'": "[\nnope]",
    "straight double quotes": "[{“say”: “hi”}]",
    "trailing commas": '[{"say": "hi"},]',
    "must be a JSON array": '{"say": "hi"}',
    "entry 2: it must be an object": '[{"say": "hi"}, "bye"]',
    "entry 1: unknown key 'Inputs'; did you mean \"input\"?": '[{"call": "x", "Inputs": {}}]',
    "entry 1: unknown key '\\x1b'; the keys are": '[{"\\u001b": 1}]',
    "entry 1: give it exactly one of": '[{"call": "x", "say": "hi"}]',
    'exactly one of "call", "calls" and "say"': '[{"when": "x"}]',
    '"input" does not go with "say"': '[{"say": "hi", "input": {}}]',
    '"input" must be an object': '[{"call": "x", "input": "bob"}]',
    '"when" must be some text': '[{"say": "hi", "when": ["a"]}]',
    '"unless" must be some text': '[{"say": "hi", "unless": ""}]',
    '"calls" must be an array of 1 to 256': '[{"calls": []}]',
    'entry 1, call 2: "call" must be': '[{"calls": [{"call": "x"}, {"input": {}}]}]',
    "entry 1, call 1: unknown key 'say'": '[{"calls": [{"say": "hi"}]}]',
    '"pace_ms" must be a whole number': '[{"say": "hi", "pace_ms": true}]',
    "entry 1: the key 'say' is given twice": '[{"say": "a", "say": "b"}]',
    "entry 1: the key 'amount' is given twice": with_input('{"amount": "1", "amount": "9"}'),
    '"say" holds half a surrogate pair': '[{"say": "\\ud800"}]',
    '"input" holds what JSON cannot': with_input('"\\ud800"'),
    "such as NaN": with_input("NaN"),
    "an infinite number": with_input("1e999"),
    "a number that is too long": with_input("9" * 5000),
    'entry 1: "input" is nested too deeply': with_input("[" * 40 + "]" * 40),
    "is nested too deeply": "[" * 100_000,
    "10001 entries; the most is 10000": "[" + "{}," * 10_000 + "{}]",
    "too large; the most is 1048576 bytes": "[" + " " * 2**20 + "]",
    "save it as UTF-8": '[{"say": "café"}]'.encode("cp1252"),
    "not text": "[]".encode("utf-16-le"),
}


@pytest.mark.parametrize("complaint", BAD)
def test_a_bad_script_is_named_with_its_fault(tmp_path, complaint):
    path, content = tmp_path / "bad.json", BAD[complaint]
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(SionError) as caught:
        ScriptedModel.from_file(path)
    assert str(path) in str(caught.value)
    assert complaint in str(caught.value)


def test_no_file(tmp_path):
    for path, cause in ((tmp_path / "none.json", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(SionError, match=f"cannot read the script {path}: {cause}"):
            ScriptedModel.from_file(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_script_as_editors_save_it(tmp_path, encoding, newline):
    path = tmp_path / "script.json"
    path.write_text('\ufeff[\n\t{"say": "café"} \n]\n\n', encoding, newline=newline)
    assert parse_script(read_script(path), "") == [Step(None, None, say="café")]


def test_python_data_is_checked_too():
    circle = {}
    circle["a"] = circle
    for arguments, cause in (({"a": b"bytes"}, "JSON cannot"), (circle, "too deeply")):
        with pytest.raises(SionError, match=f"the script, entry 1: .*{cause}"):
            ScriptedModel([{"call": "x", "input": arguments}])
