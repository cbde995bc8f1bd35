"""What the provider found out about a mail's sender (RFC 8601)."""

import re
from collections.abc import Sequence
from enum import Flag

CHARACTERS_MAX = 8000

_NAME = re.compile(r'\s+|[()=;]|"[^"\\]*"|[^\s()=;"]+')
# It may hold `=`, as the address for bounces often does.
_VALUE = re.compile(r'\s+|[();]|(?:"(?:[^"\\]|\\.)*"|[^\s();"])+')
_IN_COMMENT = re.compile(r"\\.|[^\\]")
_SIMPLE = re.compile(r'"[^"\\]*"')


class Proof(Flag):
    NONE = 0
    SERVER = 1
    """By SPF: it came from a server that the domain uses, perhaps along with others."""
    SENDER = 2


def proof_of(results: str, authserv_id: str, domain: str) -> Proof:
    """`results` is the topmost header: a server adds its own above any that a sender wrote."""
    first, *clauses = _clauses(results) or [[]]
    if not first or _unquoted(first[0]) != authserv_id:
        return Proof.NONE
    found = [pairs for pairs in map(_pairs, clauses) if pairs]

    def verdicts(method: str, *names: str) -> list[bool]:
        """Whether each of its results is a pass for this very domain."""
        return [
            pairs[0][1] == "pass" and _domain(dict(pairs), names) == domain
            for pairs in found
            if pairs[0][0].partition("/")[0] == method
        ]

    if any(pairs[0] == ("dmarc", "fail") for pairs in found):
        return Proof.NONE
    proof = Proof.SERVER if any(verdicts("spf", "smtp.mailfrom")) else Proof.NONE
    if verdicts("dmarc", "header.from") == [True] or any(verdicts("dkim", "header.d", "header.i")):
        return proof | Proof.SENDER
    return proof


def all_cover(signatures: Sequence[str], header: str) -> bool:
    """Of DKIM-Signature headers. One would not do, since anyone can add one that fails."""

    def covered(signature: str) -> list[str]:
        tags = (each.partition("=") for each in "".join(signature.split()).split(";"))
        lists = [value for name, _, value in tags if name == "h"]
        return lists[0].lower().split(":") if len(lists) == 1 else []

    return all(header.lower() in covered(each) for each in signatures)


def _clauses(text: str) -> list[list[str]] | None:
    """Their words. Comments and quoted strings repeat what a sender wrote, so none is syntax."""
    if len(text) > CHARACTERS_MAX:
        return None
    clauses: list[list[str]] = [[]]
    position = depth = 0
    while position < len(text):
        pattern = _IN_COMMENT if depth else _VALUE if clauses[-1][-1:] == ["="] else _NAME
        if not (found := pattern.match(text, position)):
            return None
        token, position = found[0], found.end()
        if token in ("(", ")"):
            if (depth := depth + (1 if token == "(" else -1)) < 0:
                return None
        elif depth or token.isspace():
            continue
        elif token == ";":
            clauses.append([])
        else:
            clauses[-1].append(token)
    return None if depth else clauses


def _pairs(words: list[str]) -> list[tuple[str, str]]:
    """Nothing if they are not all `name=value`, or if a name comes twice."""
    names, signs, values = words[::3], words[1::3], words[2::3]
    pairs = [(name.lower(), _unquoted(value)) for name, value in zip(names, values, strict=False)]
    return pairs if set(signs) == {"="} and len(dict(pairs)) == len(names) else []


def _domain(properties: dict[str, str], names: tuple[str, ...]) -> str:
    return next((properties[name] for name in names if name in properties), "").rpartition("@")[2]


def _unquoted(word: str) -> str:
    return (word[1:-1] if _SIMPLE.fullmatch(word) else word).lower()
