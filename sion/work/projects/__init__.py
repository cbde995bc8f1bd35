"""Goals that an agent returns to for weeks, each with a budget, a log and regular reports."""

from sion.work.projects.check_ins import CheckIns
from sion.work.projects.reports import needs_person

__all__ = ["CheckIns", "needs_person"]
