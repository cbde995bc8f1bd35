"""A node: admission, sequencing, execution, certification and its HTTP API."""
