"""What goes wrong between a client and its nodes."""

from sion.errors import SionError


class NodeError(SionError):
    """The node refused a request, or what answered is no node. Nothing was changed."""

    def __init__(self, message: str, status: int = 0, reason: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        """Where there is a status, the node's own words, which name no node's address."""


class NodeUnreachable(NodeError):
    """No node answers, or with the status 503, none can serve just now. It may well pass."""


class WrongChain(NodeError):
    pass


class OutcomeUnknown(SionError):
    """A transaction may or may not have run: no answer came, or no node has the history."""


class Miss(Exception):
    """One node gave no answer of use, and another may. It never leaves this package."""

    def __init__(
        self, error: SionError, *, brief: str = "", untaken: bool = False, pause_seconds: float = 0
    ) -> None:
        super().__init__(brief or str(error))
        self.error = error
        self.status = error.status if isinstance(error, NodeError) else 0
        self.untaken = untaken
        """Whether it is certain that nothing in the request will run."""
        self.pause_seconds = pause_seconds

    @property
    def is_refusal(self) -> bool:
        """Whether the node found fault with the request itself, as any other would."""
        return 400 <= self.status < 500 and self.status != 429
