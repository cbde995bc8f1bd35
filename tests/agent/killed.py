"""`python killed.py N ARGUMENTS` runs sion, and kills itself after its N-th lasting step.

Those are the writes to the session store and the submissions to the node. Nothing else outlives
the process, so a kill anywhere between two of them leaves the same as a kill after the first.
"""

import itertools
import os
import signal
import sys

from sion.agent.sessions import SessionStore
from sion.cli import main
from sion.client import Client

steps = itertools.count(1)


def counted(step):
    async def run(*arguments):
        result = await step(*arguments)
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return run


SessionStore.write = counted(SessionStore.write)
Client.submit_envelopes = counted(Client.submit_envelopes)
main(sys.argv[2:])
