"""Putting an agent together from its settings, and keeping those under a name."""
