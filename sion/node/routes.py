"""The node's routes. This one table gives both the router and the OpenAPI description."""

from dataclasses import dataclass
from typing import Any

from sion import api
from sion.node import parameters as p


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    name: str
    """Its handler, and its operation id."""
    summary: str
    answer: type | str
    """The message that it answers with in JSON, or else a media type."""
    parameters: tuple[p.Parameter[Any], ...] = ()
    body: type | None = None
    binary: bool = False
    """Whether it also speaks frames and MessagePack."""


_PROVING = (p.PROOF, p.SINCE, p.CURRENT)

ROUTES = [
    Route("GET", "/v1/status", "status", "The chain, its height and its Pulse", api.NodeStatus),
    Route("GET", "/v1/genesis", "genesis", "The genesis and its validators", api.GenesisAnswer),
    Route(
        "POST",
        "/v1/transactions",
        "submit",
        "Submit signed envelopes and wait for their durable outcomes",
        api.SubmissionAnswer,
        body=api.Submission,
        binary=True,
    ),
    Route(
        "GET",
        "/v1/transactions/{digest}",
        "transaction",
        "A transaction's outcome, or that it has not run",
        api.TransactionAnswer,
        (p.DIGEST, p.CURRENT),
    ),
    Route(
        "GET",
        "/v1/receipts/{digest}",
        "receipt",
        "A transaction's receipt, with its proof",
        api.ReceiptAnswer,
        (p.DIGEST, p.SINCE),
    ),
    Route(
        "GET",
        "/v1/accounts/{account}",
        "account",
        "An account",
        api.AccountAnswer,
        (p.ACCOUNT, *_PROVING),
    ),
    Route(
        "GET",
        "/v1/agents/{agent}",
        "agent",
        "An agent, with its lineage",
        api.AgentAnswer,
        (p.AGENT, *_PROVING),
    ),
    Route(
        "GET",
        "/v1/objects/{kind}/{id}",
        "object",
        "Any object's bytes, which are empty if it is absent",
        api.StateAnswer,
        (p.KIND, p.OBJECT, *_PROVING),
    ),
    Route(
        "GET", "/v1/head", "head", "The newest certified header", api.Anchor, (p.SINCE, p.CURRENT)
    ),
    Route(
        "GET",
        "/v1/blocks/{height}",
        "block",
        "A block's header and a page of its transactions",
        api.BlockAnswer,
        (p.HEIGHT, p.INDEX, p.LIMIT),
    ),
    Route(
        "GET",
        "/v1/blocks/{height}/signatures",
        "signatures",
        "A recent block's signed envelopes and certificate",
        api.SignaturesAnswer,
        (p.HEIGHT,),
    ),
    Route(
        "GET",
        "/v1/events",
        "events",
        "A page of events, of one account or of all",
        api.EventsPage,
        (p.POSITION, p.LIMIT, p.ACCOUNT),
    ),
    Route(
        "GET",
        "/v1/events/stream",
        "event_stream",
        "The same as server-sent events, by default from now on; Last-Event-ID resumes",
        "text/event-stream",
        (p.POSITION, p.ACCOUNT),
    ),
    Route(
        "POST", "/v1/advance", "advance", "Move a manual clock", api.NodeStatus, body=api.Advance
    ),
    Route("GET", "/v1/openapi.json", "openapi", "This description", "application/json"),
    Route("GET", "/metrics", "metrics", "Prometheus metrics", "text/plain"),
]
