"""Backing up, restoring and checking a node's folder."""
