import pytest

from sion.store.files import StoreError
from sion.work.projects import store, wording
from sion.work.projects.project import Entry, Project
from sion.work.projects.store import ProjectStore


def test_the_log_keeps_its_newest_entries_and_the_sum_of_all():
    def fill(book):
        for number in range(2005):
            book.add(Entry(number, "note", f"{number:0100}", "ann", 1))

    fields = {"goal": "G", "budget": 3000, "started_seconds": 0, "check_in_seconds": 1}
    with ProjectStore() as kept:
        kept.start(Project(profile="a", name="b", **fields))
        kept.change("a/b", fill)
        project, log = kept.read("a/b", lambda book: (book.project, book.latest(9999)))
        assert kept._records.read(lambda tables: len(list(tables.scan("log")))) == 2000
    assert [entry.at_seconds for entry in log] == list(range(5, 2005))
    assert (project.entries, project.left) == (2005, 995)

    report = wording.report(project, log, None, 0)
    assert len(report) < wording.REPORTED_LENGTH_MAX + 1000
    assert log[-1].what in report
    assert f"and {2005 - report.count('ann:')} earlier" in report


def test_a_store_of_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(store, "STORE_VERSION", store.STORE_VERSION + 1)
        ProjectStore().close()
    with pytest.raises(StoreError, match="version"):
        ProjectStore()
