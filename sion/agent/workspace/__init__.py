"""The folder in which an agent works, and which of its files are outside or confidential."""

from sion.agent.workspace.access import Workspace

__all__ = ["Workspace"]
