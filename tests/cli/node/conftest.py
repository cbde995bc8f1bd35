from tests.cli.node.operators import operators  # noqa: F401
