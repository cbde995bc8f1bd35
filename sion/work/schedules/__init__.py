"""Tasks that run at set times, and the scheduler that starts whatever falls due."""

from sion.work.schedules.store import needs_person

__all__ = ["needs_person"]
