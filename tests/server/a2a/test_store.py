from contextlib import closing
from datetime import UTC, datetime

import pytest

from sion.chat.exchange import Speaker, Upload, Words
from sion.server.a2a import store
from sion.server.a2a.model import Listing, State, Task, TaskStatus
from sion.server.a2a.progress import answer_artifact
from sion.server.a2a.store import Kept, Shelf, TaskStore
from sion.store.files import StoreError

SHELF = Shelf("helper", "a" * 64)


def kept(number, shelf=SHELF, *, is_active=False, text=""):
    state = State.WORKING if is_active else State.COMPLETED
    status = TaskStatus(state, datetime.fromtimestamp(number, UTC))
    words = Words(Speaker("ann", "token:1", False), "Go.", "", (Upload("a", b"\0"),), number=number)
    task = Task(f"t{number}", "context", status, (answer_artifact(text),))
    return Kept(shelf, task, words if is_active else None)


def ids(tasks, shelf=SHELF, **wanted):
    return [each.id for each in tasks.page(shelf, Listing(**wanted)).tasks]


@pytest.fixture
def tasks(tmp_path):
    with closing(TaskStore(tmp_path)) as opened:
        yield opened


def test_a_full_shelf_loses_its_oldest_but_none_at_work(tasks, monkeypatch):
    monkeypatch.setattr(store, "SHELF_TASKS_MAX", 3)
    other = Shelf("helper", "b" * 64)
    for each in (kept(0, other), kept(1, is_active=True), *map(kept, (2, 3, 3, 4, 5))):
        tasks.save(each)
    assert (ids(tasks), ids(tasks, other)) == (["t5", "t4", "t1"], ["t0"])
    assert tasks.find(SHELF, "t2") is tasks.find(other, "t5") is None
    assert tasks.active() == [kept(1, is_active=True)]
    tasks.save(kept(1))
    assert (tasks.active(), tasks.last_number()) == ([], 1)


def test_a_shelf_and_a_page_are_bounded_in_bytes(tasks, monkeypatch):
    monkeypatch.setattr(store, "SHELF_BYTES_MAX", 35_000)
    monkeypatch.setattr(store, "PAGE_BYTES_MAX", 15_000)
    for number in range(5):
        tasks.save(kept(number, text="x" * 10_000))
    token = tasks.page(SHELF, Listing()).next_page_token
    assert (ids(tasks), ids(tasks, page_token=token)) == (["t4", "t3"], ["t2"])


def test_a_newer_store_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(store, "TASKS_VERSION", 2)
        TaskStore(tmp_path).close()
    with pytest.raises(StoreError, match="upgrade sion"):
        TaskStore(tmp_path)
