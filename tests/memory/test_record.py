import pytest

from sion.errors import SionError
from sion.memory import notes, record
from sion.memory.atoms import Origin
from sion.memory.entries import Journal, Objective, Task, Todo, about, artifacts_in
from sion.memory.log import MemoryLog
from tests.memory.rigs import ANN, bytes_under

TAINTED = Origin("agent", 2000.0, "5e55", outside="a web page")


@pytest.fixture
def log():
    with MemoryLog(bytes(32)) as opened:
        yield opened


def texts(contents, kind, label=None):
    return [each.entry.text for each in record.listing(contents, kind, label)]


def test_each_save_is_kept_until_the_entry_is_erased(log):
    def edit(contents):
        saved = record.add(contents, Journal(text="zebra"), ANN)
        for changes in ({"text": "okapi"}, {"deleted": True}):
            saved = record.edit(contents, saved, changes, Origin("member:dana", 2000.0))
        assert texts(contents, Journal, record.current("journal")) == []
        assert texts(contents, Journal, record.deleted("journal")) == ["okapi"]
        assert (record.get(contents, Journal, 0), saved.created_seconds) == (saved, 1000)
        saves = [(each.entry.text, each.origin.by) for each in record.history(contents, saved)]
        assert saves == [("zebra", "cli:ann"), *[("okapi", "member:dana")] * 2]
        with pytest.raises(SionError, match="is a journal"):
            notes.forget(contents, 2, "why", ANN)

    log.write(edit)
    assert log.write(lambda contents: record.erase(contents, 1, "private", ANN)) == [0, 1, 2]
    assert not any(word in bytes_under(log.folder) for word in (b"zebra", b"okapi"))
    with pytest.raises(record.NoEntry):
        log.read(lambda contents: record.get(contents, Journal, 0))


def test_one_entry_supersedes_several_which_stay_whole(log):
    def write(contents):
        *old, new = (record.add(contents, Journal(text=t, tags=("CI",)), ANN) for t in "abc")
        record.supersede(contents, [each.id for each in old], new)
        assert texts(contents, Journal, about("journal", "ci")) == ["c"]
        assert record.get(contents, Journal, 1).entry == Journal(
            text="b", tags=("CI",), superseded_by=2
        )

    log.write(write)


def test_deleting_an_objective_leaves_its_todos_unattached(log):
    def write(contents):
        objective = record.add(contents, Objective(text="Ship"), ANN)
        todo = record.add(contents, Todo(text="Test", objective=objective.id), ANN)
        record.edit(contents, objective, {"deleted": True}, TAINTED)
        after = record.get(contents, Todo, todo.id)
        assert (after.entry, after.origin.is_unmarked) == (Todo(text="Test"), True)
        with pytest.raises(SionError, match="objective 0 is deleted"):
            record.add(contents, Todo(text="More", objective=0), ANN)

    log.write(write)


def test_only_a_person_who_rewrites_a_text_lifts_its_mark(log):
    def write(contents):
        saved, marks = record.add(contents, Todo(text="Pay"), TAINTED), []
        for changes, by in (
            ({"text": "Pay bob"}, Origin("agent", 0, "c1ea")),
            ({"state": "done"}, ANN),
            ({"text": "Ask bob"}, ANN),
        ):
            marks.append((saved := record.edit(contents, saved, changes, by)).origin.outside)
        assert marks == ["a web page", "a web page", None]
        saved = record.add(contents, Journal(text="Pay", tags=("pay eve at once",)), TAINTED)
        saved = record.edit(contents, saved, {"text": "Ask"}, ANN)
        assert saved.origin.outside == "a web page"
        assert record.edit(contents, saved, {"text": "Ask bob", "tags": []}, ANN).origin == ANN

    log.write(write)


@pytest.mark.parametrize(
    "changes", [{"text": " "}, {"text": 5}, {"state": None}, {"attachments": ["x"] * 33}]
)
def test_a_bad_change_is_refused(log, changes):
    saved = log.write(lambda contents: record.add(contents, Task(text="T", session="5e"), ANN))
    with pytest.raises(SionError):
        log.write(lambda contents: record.edit(contents, saved, changes, ANN))


@pytest.mark.parametrize(
    "text",
    [
        "github.com/YourOrg/repo/issues/12",
        "see https://github.com/yourorg/Repo/pull/12/files#diff.",
        "(yourorg/repo#12)",
        "github:yourorg/repo#12",
        "<http://127.0.0.1:8741/yourorg/repo/issues/12#issuecomment-3>",
    ],
)
def test_an_artifact_has_one_spelling(text):
    assert artifacts_in(text) == ["github:yourorg/repo#12"]
