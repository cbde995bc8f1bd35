"""A policy: what someone who relies on a claim takes for granted, and the margin they want."""

import re
from collections.abc import Iterable
from fractions import Fraction
from math import gcd
from typing import Self

from msgspec import Struct

from sion.ledger.assurance.formulas import AtomClass
from sion.ledger.fields import Id, InvalidOperation, check_range, check_set

ATOMS_MAX = 64
KAPPA_TERM_MAX = 10**9


def parse_kappa(text: str) -> Fraction:
    """From a decimal such as `1.5`, or a fraction such as `3/2`."""
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,6}|[0-9]{1,9}/[1-9][0-9]{0,8}", text.strip()):
        raise InvalidOperation(f"{text[:40]!r} is not a kappa; write it like 2, 1.5 or 3/2")
    return Fraction(text.strip())


class Policy(Struct, frozen=True, array_like=True):
    """Lists are sorted, and κ is in lowest terms, so that equal policies have equal bytes."""

    kappa: tuple[int, int] = (2, 1)
    """Corrupting a claim must cost this fraction times the value at risk."""
    trusted_classes: tuple[AtomClass, ...] = (AtomClass.CRYPTOGRAPHIC, AtomClass.SPECIFICATION)
    trusted: tuple[Id, ...] = ()
    distrusted: tuple[Id, ...] = ()
    assumed_broken: tuple[Id, ...] = ()
    adjudicators: tuple[Id, ...] | None = None
    """If listed, a claim that names none of them counts for nothing."""

    def __post_init__(self) -> None:
        numerator, denominator = self.kappa
        if numerator < denominator:
            raise InvalidOperation("kappa is below 1, so lying could pay; give at least 1")
        for term in self.kappa:
            check_range("each term of kappa's fraction", term, 1, KAPPA_TERM_MAX)
        if gcd(numerator, denominator) != 1:
            raise InvalidOperation("kappa must be in lowest terms")
        check_set("trusted classes", self.trusted_classes, len(AtomClass))
        for atoms in (self.trusted, self.distrusted, self.assumed_broken, self.adjudicators or ()):
            check_set("atoms", atoms, ATOMS_MAX)

    @classmethod
    def standard(
        cls,
        kappa: Fraction | int = 2,
        *,
        distrusted: Iterable[bytes] = (),
        assumed_broken: Iterable[bytes] = (),
        adjudicators: Iterable[bytes] | None = None,
    ) -> Self:
        """Trusts cryptography and the specification. The lists may come in any order."""
        return cls(
            kappa.as_integer_ratio(),
            distrusted=tuple(sorted(set(distrusted))),
            assumed_broken=tuple(sorted(set(assumed_broken))),
            adjudicators=None if adjudicators is None else tuple(sorted(set(adjudicators))),
        )

    def required(self, value: int) -> int:
        numerator, denominator = self.kappa
        return -(-value * numerator // denominator)

    def covered(self, backing: int) -> int:
        """The value at risk that this much backing stands for, rounded up."""
        numerator, denominator = self.kappa
        return -(-backing * denominator // numerator)
