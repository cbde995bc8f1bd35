"""Filling a log as the agent and its dream would."""

from sion.memory import corrections, record
from sion.memory.account import Member
from sion.memory.atoms import Origin
from sion.memory.entries import Reverie

AGENT = Origin("agent", 1000.0, "5e55")


def reverie(text, section="style", **more):
    return Reverie(text=text, section=section, **{"sources": ()} | more)


async def add(memory, *entries, origin=AGENT):
    """Returns their names."""
    return await memory.change(lambda c: [record.add(c, each, origin).name for each in entries])


async def correct(memory, text):
    origin = Origin("member:erik", 900.0, "5e55")
    return await memory.change(
        lambda c: corrections.keep(c, Member("erik"), text, origin=origin, message=text, place="x")
    )
