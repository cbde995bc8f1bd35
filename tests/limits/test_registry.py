"""docs/limits.md says what the code does, and each of its rows has a test."""

from functools import cache
from pathlib import Path

from tests.limits import registry


def test_the_table_is_the_codes_own():
    written = registry.HEAD + registry.PAGE.read_text().partition(registry.HEAD)[2]
    assert written == registry.table(), "run `python -m tests.limits.registry`"


def test_each_row_names_a_constant_and_tests_that_exist():
    source = cache(lambda file: (Path(__file__).parents[1] / file).read_text())
    rows = registry.rows()
    assert [row.what for row in rows if not (registry.FIGURE.search(row.limit) and row.tests)] == []
    named = (test for row in rows for test in row.tests)
    assert [name for file, name in named if f"def test_{name}(" not in source(file)] == []
