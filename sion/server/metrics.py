"""A server's Prometheus metrics. No label holds a name or anything else that a request gave."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "sion_http_requests",
            "Requests by the route's operation id, and by status.",
            ["route", "status"],
            registry=registry,
        )
        self.turns = Counter(
            "sion_turns",
            "Turns by how their run ended, or else command or error.",
            ["ending"],
            registry=registry,
        )
        self.turns_open = Gauge("sion_turns_open", "Running or queued.", registry=registry)
        self.turn_seconds = Histogram(
            "sion_turn_seconds",
            "From a message to its answer.",
            buckets=(0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000),
            registry=registry,
        )
        self.tokens = Counter(
            "sion_model_tokens", "Of turns: in or out.", ["direction"], registry=registry
        )
