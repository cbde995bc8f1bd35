import pytest

from sion.client import And, Atom, Or, SionError
from sion.client.formula_text import FormulaText

A, B, C = (Atom(bytes([number]) * 32) for number in range(3))


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (" a ", A),
        ("a|b&c", Or((A, And((B, C))))),
        ("(a || b) && c", And((Or((A, B)), C))),
        ("a AND (b ∧ a) and c", And((A, B, C))),
        ("((a)) or a", A),
    ],
)
def test_text_builds_a_flat_formula(text, formula):
    assert FormulaText(text).build({"a": A, "b": B, "c": C}) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends where a name"),
        ("a b", "has 'b' where '&' or '|'"),
        ("(a", "ends where ')'"),
        ("a)", "has ')' where"),
        ("a & | b", "has '|' where a name"),
    ],
)
def test_bad_text_says_what_is_missing(text, message):
    with pytest.raises(SionError) as refused:
        FormulaText(text)
    assert message in str(refused.value)
