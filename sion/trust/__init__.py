"""Agents' records, listings and their attestations, and the routes that serve them."""
