"""Stored blocks, which a lying feed can have a node run with nothing authorised.

An input names a moment, says whether to mend the offsets, and has the entries.
"""

import struct
from itertools import accumulate, pairwise

from sion.ledger.history import ENTRY
from targets import CUT, number, tight
from targets._moments import DECODER, simulate

REFUSALS = ValueError, ArithmeticError
"""What a follower takes as a block that it cannot run."""


def prepare(random):
    moments, seeds = [], []
    for at, (moment, _, (due, entries)) in enumerate(simulate(random)):
        moments.append(moment)
        # The due work ran before its moment, and so belongs to the one before.
        seeds += (bytes([max(0, at - 1), 1]) + each for each in split(due))
        seeds += (bytes([at, 1]) + each for each in split(entries))
        seeds += bytes([at, 1]) + CUT.join(split(entries)), bytes([at, 0]) + entries
    return moments, [seed for seed in seeds if len(seed) < 4096]


def split(entries):
    """Each one's fixed fields and body."""
    offsets = struct.unpack_from(f"<{number(entries[:4]) // 4}I", entries)
    return [
        entries[start : start + ENTRY.size + ENTRY.unpack_from(entries, start)[3]]
        for start, _ in pairwise(offsets)
    ]


def joined(parts):
    parts = [
        part[: ENTRY.size - 4] + struct.pack("<I", len(part[ENTRY.size :])) + part[ENTRY.size :]
        for part in parts
    ]
    offsets = accumulate(map(len, parts), initial=4 * len(parts) + 4)
    return struct.pack(f"<{len(parts) + 1}I", *offsets) + b"".join(parts)


def check(moments, data):
    moment = moments[number(data[:1]) % len(moments)]
    entries = joined(data[2:].split(CUT)) if number(data[1:2]) % 2 else data[2:]
    count = max(0, number(entries[:4]) // 4 - 1)
    try:
        envelope = DECODER.restore(tight(entries), count)
        state, built = moment.run([envelope])
    except REFUSALS:
        return
    state.seal()
    assert built.transactions == count
    assert len(DECODER.restore(tight(built.entries), count)) == count
