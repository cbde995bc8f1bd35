import pytest

from sion.agent.policy import Effect, Level, judge

# Read, write, external, spend; then external and spend when tainted.
TABLE = """
L0 refuse refuse refuse refuse refuse refuse
L1 run    refuse refuse refuse refuse refuse
L2 run    ask    refuse refuse refuse refuse
L3 run    run    refuse refuse refuse refuse
L4 run    run    ask    refuse ask    refuse
L5 run    run    run    ask    ask    ask
L6 run    run    run    run    ask    ask
"""


@pytest.mark.parametrize("row", TABLE.strip().splitlines())
def test_every_cell(row):
    level, *cells = row.split()
    for tainted, expected in ((False, cells[:4]), (True, cells[:2] + cells[4:])):
        assert [judge(Level(level), each, tainted=tainted).value for each in Effect] == expected
