from sion.errors import SionError

DEPTH: int
NODE_KEY: bytes

class DamagedState(SionError):
    """A stored page is missing, or is not what the state root commits to."""

    def __init__(self, what: str) -> None: ...
