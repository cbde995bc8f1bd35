"""Giving a session its skills: the catalogue, the tools, and the checks before each run."""
