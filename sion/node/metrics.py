"""A node's Prometheus metrics. Each node has its own registry, so a process can hold several."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.transactions = Counter(
            "sion_transactions",
            "Transactions by outcome. Rejected and repeated ones are not_kept.",
            ["status"],
            registry=registry,
        )
        self.shed = Counter("sion_shed_requests", "Requests answered with 429.", registry=registry)
        self.stage_seconds = Histogram(
            "sion_stage_seconds",
            "Time for one step of a stage: admit, execute or commit.",
            ["stage"],
            buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3),
            registry=registry,
        )
        self.block_transactions = Histogram(
            "sion_block_transactions",
            "Transactions in a block.",
            buckets=(1, 10, 100, 1000, 10_000, 100_000),
            registry=registry,
        )
        self.height = Gauge("sion_height", "The newest certified block.", registry=registry)
        self.queue_bytes = Gauge(
            "sion_queue_bytes", "Submitted and not yet answered.", registry=registry
        )
        for status in ("success", "failed", "not_kept"):
            self.transactions.labels(status)
