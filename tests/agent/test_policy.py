import pytest

from sion.agent import Level, Status
from sion.agent.policy import Effect
from sion.agent.record import Marks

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
MARKS = {"clean": Marks(), "tainted": Marks("a page", 1000), "secret": Marks(confidential="a file")}


@pytest.mark.parametrize("marks", MARKS)
@pytest.mark.parametrize("row", TABLE.strip().splitlines())
async def test_every_cell(rig, row, marks):
    level, *cells = row.split()
    verdicts = []
    for number, effect in enumerate(Effect):
        rig.session_id, rig.ran = str(number) * 16, []
        session = await rig.start([{"call": effect.value}], MARKS[marks], level=Level(level))
        asked = session.record.status is Status.NEEDS_APPROVAL
        verdicts.append("run" if rig.ran else "ask" if asked else "refuse")
    assert verdicts == (cells[:4] if marks == "clean" else cells[:2] + cells[4:])
