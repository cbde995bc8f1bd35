from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.formulas import (
    And,
    Atom,
    AtomClass,
    Or,
    all_of,
    any_of,
    atom_id,
    signature_formula,
)

A, B, C = (Atom(bytes([number]) * 32) for number in range(3))


def test_building_flattens_and_drops_repeats_in_order():
    assert all_of(C, And((A, And((C, B)))), A) == And((C, A, B))
    assert any_of(B, Or((A, B)), And((A, B)), And((A, B))) == Or((B, A, And((A, B))))


def test_building_absorbs_constants_and_unwraps_single_parts():
    assert all_of(True, A, A) == any_of(False, A) == A
    assert all_of(A, False) is any_of() is any_of(False) is False
    assert any_of(A, True) is all_of() is all_of(True) is True


def test_a_dual_signature_survives_either_scheme():
    lattice, sha2 = (
        Atom(atom_id(AtomClass.CRYPTOGRAPHIC, each)) for each in ("module-lattice", "sha2-256")
    )
    assert signature_formula(KeyPolicy.DUAL) == Or((lattice, sha2))
    assert signature_formula(KeyPolicy.LATTICE) == lattice
