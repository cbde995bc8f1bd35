import pytest

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.rules import Rule, irreversible, narrowest_rule
from sion.agent.tools import Tool
from sion.errors import SionError

KEYS = {"shell": "command", "fetch_url": "url", "db_run": "sql", "web_search": "query"}


def called(name, subject):
    paths = None if name in KEYS else lambda call: call.input["path"].split()
    tool = Tool(name, "", {}, Effect.WRITE, None, paths=paths)
    return tool, Call("c", name, {KEYS.get(name, "path"): subject})


@pytest.mark.parametrize(
    ("rule", "tool", "subject", "covers", "touches"),
    [
        ("shell", "shell", "anything; at all", True, True),
        ("shell", "write_file", "a", False, False),
        (" Shell ( git log:* ) ", "shell", "git  log --oneline", True, True),
        ("shell(git log:*)", "shell", "git logout", False, False),
        ("shell(git log:*)", "shell", "git status", False, False),
        ("shell(git push:*)", "shell", "cd x && sudo /usr/bin/git -C y 'push'", False, True),
        ("shell(git push:*)", "shell", "sh -c 'git push'", False, True),
        ("shell(make | tee x)", "shell", "make | tee x", True, True),
        ("shell(make)", "shell", "make install", False, True),
        ("write_file(notes/*)", "write_file", "notes/a/b.md", True, True),
        ("write_file(./notes/)", "edit_file", "notes/a.md", True, True),
        ("write_file(notes/*)", "write_file", "notes2/a.md", False, False),
        ("write_file(notes/*)", "apply_patch", "notes/a.md src/b.py", False, True),
        ("edit_file(notes/*)", "write_file", "notes/a.md", False, False),
        ("fetch_url(domain:docs.rs)", "fetch_url", "https://A.Docs.rs./x", True, True),
        ("fetch_url(domain:docs.rs)", "fetch_url", "https://notdocs.rs/", False, False),
        ("fetch_url(domain:docs.rs)", "fetch_url", "https://docs.rs.example.org/", False, False),
        ("fetch_url(domain:docs.rs)", "fetch_url", "https://docs.rs@example.org/", False, True),
        ("db_*", "db_run", "select 1", True, True),
        ("db_run(select*)", "db_run", "select 1", False, True),
    ],
)
def test_an_allowance_errs_toward_no_and_an_always_ask_toward_yes(
    rule, tool, subject, covers, touches
):
    rule, call = Rule.parse(rule), called(tool, subject)
    assert (rule.covers(*call), rule.touches(*call)) == (covers, touches)


@pytest.mark.parametrize("joint", [";", "&", "|", "`", "$(", "${", "<", ">", "\\", "\n"])
def test_a_prefix_covers_only_one_plain_command(joint):
    assert not Rule.parse("shell(git log:*)").covers(*called("shell", f"git log {joint} x"))


@pytest.mark.parametrize(
    "text", ["", "shell(", "shell()", "shell(:*)", "a b", "fetch_url(domain:)"]
)
def test_a_bad_rule_is_refused(text):
    with pytest.raises(SionError, match="is not a rule"):
        Rule.parse(text)


@pytest.mark.parametrize(
    ("tool", "subject", "other"),
    [
        ("shell", "make test", "make test; x"),
        ("write_file", "[a]*.md", "ab.md"),
        ("fetch_url", "https://docs.rs/a", "https://example.org/"),
    ],
)
def test_the_narrowest_rule_covers_its_call_and_not_another(tool, subject, other):
    rule = Rule.parse(narrowest_rule(*called(tool, subject)))
    assert rule.covers(*called(tool, subject))
    assert not rule.covers(*called(tool, other))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *[(f"git push {each}", True) for each in ("-f", "-uf a", "--force-with-lease", "a +main")],
        *[(f"rm {each}", True) for each in ("-rf .", "-fr /", "-r -f ~", '-Rf "$HOME"/', "-rf *")],
        ("ls && rm --recursive /workspace/*", True),
        ("git -C x reset --hard HEAD~1", True),
        ("/sbin/mkfs.ext4 disk.img", True),
        ('sqlite3 a.db "Drop  Table users"', True),
        ("git push origin main; rm -f x", False),
        ("git reset --soft HEAD~1", False),
        ("rm -rf build ./dist/*", False),
        ("grep -rf patterns .", False),
    ],
)
def test_irreversible_commands(command, expected):
    assert bool(irreversible(*called("shell", command))) == expected


def test_a_drop_is_irreversible_only_where_it_would_run():
    assert irreversible(*called("db_run", "DROP DATABASE shop"))
    assert not irreversible(*called("web_search", "how to drop table"))
