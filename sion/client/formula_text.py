"""A formula as people type it: `sig & (publisher | claim:5c6d3784)`."""

import re
from collections.abc import Mapping

from sion.errors import SionError
from sion.ledger.assurance.formulas import NESTING_MAX, NODES_MAX, Formula, all_of, any_of
from sion.ledger.refusals import Refusal, Refused

_TOKEN = re.compile(r"[&|()]|[^\s&|()]+")
_OPERATORS = {"∧": "&", "∨": "|", "&&": "&", "||": "|"}
_WORDS = {"and": "&", "or": "|"}
_PUNCTUATION = ("&", "|", "(", ")")


class FormulaText:
    """`&` binds more tightly than `|`. The caller says what each of `names` stands for."""

    def __init__(self, text: str) -> None:
        for written, meant in _OPERATORS.items():
            text = text.replace(written, meant)
        self._tokens = [_WORDS.get(token.lower(), token) for token in _TOKEN.findall(text)]
        leaves = [token for token in self._tokens if token not in _PUNCTUATION]
        if len(leaves) > NODES_MAX:
            raise Refused(Refusal.FORMULA_TOO_LARGE, NODES_MAX)
        self.names = list(dict.fromkeys(leaves))
        self.build(dict.fromkeys(self.names, True))  # so that bad text costs no look-ups

    def build(self, meanings: Mapping[str, Formula]) -> Formula:
        tokens = self._tokens[::-1]

        def skip(token: str) -> bool:
            return tokens[-1:] == [token] and bool(tokens.pop())

        def alternatives(nesting: int) -> Formula:
            if nesting > NESTING_MAX:
                raise Refused(Refusal.FORMULA_TOO_DEEP, NESTING_MAX)
            groups = [[part(nesting)]]
            while tokens[-1:] in (["&"], ["|"]):
                if tokens.pop() == "|":
                    groups.append([])
                groups[-1].append(part(nesting))
            return any_of(*(all_of(*group) for group in groups))

        def part(nesting: int) -> Formula:
            if skip("("):
                inner = alternatives(nesting + 1)
                if not skip(")"):
                    raise _unexpected(tokens, "')'")
                return inner
            if not tokens or tokens[-1] in _PUNCTUATION:
                raise _unexpected(tokens, "a name")
            return meanings[tokens.pop()]

        formula = alternatives(0)
        if tokens:
            raise _unexpected(tokens, "'&' or '|'")
        return formula


def _unexpected(tokens: list[str], wanted: str) -> SionError:
    found = f"has {tokens[-1][:40]!r}" if tokens else "ends"
    return SionError(
        f"the formula {found} where {wanted} should be; write it like 'sig & (my-bond | claim:ID)'"
    )
