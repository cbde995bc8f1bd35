import pytest

from sion.errors import SionError
from sion.skills.skill import decode_skill, parse_skill
from sion.trust.releases import Permissions
from tests.skills.folders import skill_text

DECLARED = """
allowed-tools: Write(reports/*) Bash(git log:*)
metadata:
  sion-network: api.example.com *.example.org:8443
  sion-secrets: REPORT_TOKEN
  sion-timeout: "45"
"""


def test_what_a_skill_declares_is_read():
    skill = parse_skill(skill_text("notes", extra=DECLARED), folder="notes")
    assert skill.warnings == ()
    assert skill.permissions == Permissions(
        ("write_file(reports/*)", "shell(git log:*)"),
        ("api.example.com", "*.example.org:8443"),
        ("REPORT_TOKEN",),
        45,
    )


@pytest.mark.parametrize(
    ("written", "read", "warned"),
    [
        ("Drafts notes. Use when: a tag is pushed", "Drafts notes. Use when: a tag is pushed", 1),
        (
            "Drafts notes. Use when: a tag\n  is pushed",
            "Drafts notes. Use when: a tag is pushed",
            1,
        ),
        (">-\n  Sorts notes\n  by date.", "Sorts notes by date.", 0),
        ("|\n  Sorts notes\n  by date.", "Sorts notes\nby date.", 0),
        ('"Quoted: well" # a comment', "Quoted: well", 0),
        ("Closes ticket #12 too", "Closes ticket #12 too", 1),
        ("[beta] Sorts notes", "[beta] Sorts notes", 1),
        ("[TODO: say what]", "[TODO: say what]", 1),
        ("no", "no", 0),
        ("x" * 1025, "x" * 1025, 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_descriptions_as_people_write_them(written, read, warned):
    text = skill_text("notes", written, body="One.\n\n---\n\nTwo.", extra=DECLARED)
    skill = parse_skill(text)
    assert (skill.description, skill.body) == (read, "One.\n\n---\n\nTwo.\n")
    assert skill.head + skill.body == text
    assert skill.permissions.seconds == 45
    assert [each.split(" ")[0] for each in skill.warnings] == ["SKILL.md:3:"] * warned


@pytest.mark.parametrize(
    ("extra", "permissions", "warning"),
    [
        ("allowed-tools: Read, LS, Glob", Permissions(("read_file", "list_files")), None),
        ("allowed-tools:\n- Bash(git add *)", Permissions(("shell(git add:*)",)), "4: allowed"),
        ("Allowed_Tools: mcp__mail__send Bash(*)", Permissions(("mail_send", "shell")), None),
        ("allowed-tools: Bash(git", Permissions(), "4: 'Bash(git' in allowed-tools is no rule"),
        ("metadata:\n  sion-network: true", Permissions(hosts=("*",)), None),
        ("metadata:\n  sion-network: false", Permissions(), None),
        ("metadata:\n\ta: b\n\tsion-network: *.a.org", Permissions(hosts=("*.a.org",)), "6: sion"),
        ("sion-network: a.org", Permissions(), "4: sion-network grants nothing here"),
        ("metadata:\n  sion-hosts: a.org", Permissions(), "5: 'sion-hosts' is none of"),
        ('metadata: {"other": {"sion-network": "a.org"}}', Permissions(), "4: 'other' in metadata"),
        ("version: 1.0", Permissions(), "4: 'version' is not in the specification"),
        ("license: !!python/object/apply:os.abort []", Permissions(), None),
    ],
)
def test_departures_load_with_a_warning(extra, permissions, warning):
    skill = parse_skill(skill_text("notes", extra=extra))
    assert skill.permissions == permissions
    assert [each.startswith(f"SKILL.md:{warning}") for each in skill.warnings] == [True] * bool(
        warning
    )


@pytest.mark.parametrize(
    ("written", "name"), [("PDF Förms", "pdf-forms"), ("", "folder"), ("../up", "up"), ("b", "b")]
)
def test_a_name_is_made_usable(written, name):
    skill = parse_skill(skill_text(written), folder="folder")
    assert (skill.name, len(skill.warnings)) == (name, 1)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# Notes\n", "1: it has no front matter"),
        ("---\nname: a\n", "1: the front matter never ends"),
        ("---\nname: a\n---\n", "2: it has no description"),
        (skill_text("a", extra="just words"), "4: this is not valid YAML"),
        (skill_text("a", extra="x: " + "[" * 500 + "]" * 500), "2: the front matter is nested"),
        (skill_text("a", extra="x: " + "y" * 70_000), "2: the front matter is over"),
        (skill_text("a", extra="metadata:\n  sion-secrets: LD_PRELOAD"), "5: sion-secrets"),
        (skill_text("a", extra="metadata:\n  sion-network: https://a.org/"), "5: sion-network"),
        (skill_text("a", extra="metadata:\n  sion-timeout: soon"), "5: sion-timeout"),
        (skill_text("a", extra="allowed-tools: Read\nallowed-tools: Bash"), "5: allowed-tools is"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_the_line(text, error):
    with pytest.raises(SionError, match=f"^SKILL.md:{error}"):
        parse_skill(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_reads_as_editors_save_it(encoding):
    text = skill_text("notes", extra=DECLARED)
    assert decode_skill(text.replace("\n", "\r\n").encode(encoding), "x") == parse_skill(text)
