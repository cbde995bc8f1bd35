"""Running things together: the demo, and load for measuring a node."""
