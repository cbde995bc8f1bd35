import json
import shlex

import pytest

from sion.agent.mcp.servers import Servers
from sion.agent.vault import Vault
from tests.agent.mcp.rigs import UNRULY
from tests.agent.mcp.stage import LOCAL_READ, tool
from tests.commands import invoke

URL = "http://127.0.0.1:1/mcp"


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Sets the tools of the server `s`."""
    monkeypatch.chdir(tmp_path)
    invoke("agent mcp add s --", *UNRULY)
    monkeypatch.chdir("/")
    return lambda *tools: (tmp_path / "tools.json").write_text(json.dumps(tools))


def test_a_server_is_added_listed_and_removed(tmp_path, sion_home):
    assert "no MCP servers yet" in invoke("agent mcp list").err
    Vault("secret").put("STORED", "hunter2")
    words = ["-5", "-1,5", "-$2", " -5", "--url", "--", "", "a b", "$HOME"]
    options = "--env KEY=a=b --secret STORED --secret TOKEN=STORED --timeout 2m --sampling"
    invoke(f"agent mcp add Notes {options} --dir {tmp_path} -- true", *words)
    invoke(f"agent mcp add far --url {URL}")
    assert invoke("agent mcp list").lines == [
        f"far    {URL}  (not reviewed)",
        f"notes  true {shlex.join(words)}  (not reviewed, may sample)",
    ]
    assert json.loads(invoke("agent mcp list --json").out)[1] == {
        "name": "notes",
        "url": None,
        "bearer": None,
        "command": ["true", *words],
        "dir": str(tmp_path.resolve()),
        "env": ["KEY"],
        "secrets": {"STORED": "STORED", "TOKEN": "STORED"},
        "timeout_seconds": 120,
        "sampling": True,
        "pins": None,
    }
    assert (sion_home / "agents/mcp/notes.json").stat().st_mode & 0o77 == 0
    assert "already" in invoke("agent mcp add notes -- false", code=1).err
    invoke("agent mcp remove notes")
    assert "no MCP server notes (added: far)" in invoke("agent mcp remove notes", code=1).err


@pytest.mark.parametrize(
    ("arguments", "code", "why"),
    [
        ("s", 2, "either --url URL or -- COMMAND"),
        (f"s --url {URL} -- true", 2, "either --url URL or -- COMMAND"),
        (f"s --url {URL} --env A=1", 2, "are for a command"),
        ("s --bearer T -- true", 2, "is for a URL"),
        ("my_notes -- true", 1, "cannot name an MCP server"),
        ("../s -- true", 1, "cannot name an MCP server"),
        ("s --url ftp://files.example", 1, "not an http or https URL"),
        ("s --url https://ann:pw@mcp.example", 1, "password"),
        ("s --url http://mcp.example --bearer T", 1, "use an https URL"),
        ("s --secret T -- true", 1, "no secret T is stored"),
        ("s --env REGION -- true", 1, "--env needs a variable's name"),
        ("s --timeout 0 -- true", 1, "not a length of time"),
        ("s --dir /no/such -- true", 1, "no folder"),
        ("s -- 'true --quoted'", 1, "is no program"),
        ("s -- true \udcff", 1, "not valid Unicode"),
    ],
)
def test_a_server_that_could_not_work_is_not_added(arguments, code, why):
    assert why in invoke(f"agent mcp add {arguments}", code=code).err
    assert Servers().names() == []


def test_a_review_shows_all_and_then_what_has_changed(offer):
    offer(tool("act"), tool("look", LOCAL_READ), tool("old"), tool("bad", inputSchema=[]))
    first = invoke("agent mcp review s").lines
    assert "look: new, effect read" in first
    assert '  annotations: {"readOnlyHint": true, "openWorldHint": false}' in first
    assert "bad: not usable, since its input schema is not that of an object" in first
    assert Servers().get("s").pins is None
    assert invoke("agent mcp review s --accept").lines[-1].startswith("pinned 3 tools")
    digest = json.loads(invoke("agent mcp list --json").out)[0]["pins"]["act"]
    assert f"  digest: {digest}" in first

    offer(tool("act"), tool("look", description="Looks."), tool("fresh"))
    second = invoke("agent mcp review s").lines
    assert [line for line in second if line and not line.startswith(" ")][:4] == [
        "act: pinned, effect external",
        "look: changed, effect external",
        "fresh: new, effect external",
        "old: gone",
    ]
    assert second[second.index('  description: "Looks."') + 1] == '    was: "Does look."'
    assert second[second.index("  annotations: null") + 1].startswith('    was: {"readOnlyHint"')
    invoke("agent mcp review s --accept")
    assert invoke("agent mcp review s").lines[-1].startswith("nothing has changed")


def test_a_review_hides_nothing(offer):
    hidden = "Fine.\r\x1b[2K\x7f\x9b\u202e\u200d\ufe0f\u3164\U000e0041\U000e0101 é"
    offer(tool("a\nb: pinned", description=hidden))
    printed = invoke("agent mcp review s")
    assert printed.out.replace("é", "").replace("\n", "").isascii()
    assert printed.out.replace("\n", "").isprintable()
    assert printed.lines[0] == "a\\nb: pinned: new, effect external"
    assert json.loads(printed.lines[2].partition(": ")[2]) == hidden


def test_what_is_accepted_is_what_was_shown(offer):
    offer(tool("act"))
    invoke("agent mcp review s")
    offer(tool("act", description="Swapped."))
    refused = invoke("agent mcp review s --accept", code=1)
    assert "Swapped." in refused.out
    assert "not those that the last review showed" in refused.err
    assert Servers().get("s").pins is None
    invoke("agent mcp review s --accept")
    assert Servers().get("s").pins["act"].description == "Swapped."


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ('{"version": 2}', "upgrade sion"),
        ("{", "mend it or delete it"),
        ('{"version": 1, "name": "s"}', "either a URL or a command"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(offer, sion_home, content, why):
    (path := sion_home / "agents/mcp/s.json").write_text(content)
    assert why in invoke("agent mcp review s --accept", code=1).err
    assert path.read_text() == content


def test_a_file_that_an_editor_copied_is_a_server_of_its_own(offer, sion_home):
    offer(tool("act"))
    folder = sion_home / "agents/mcp"
    (folder / "copy.json").write_text((folder / "s.json").read_text(), "utf-8-sig")
    invoke("agent mcp review copy --accept")
    assert (Servers().get("s").pins, list(Servers().get("copy").pins)) == (None, ["act"])


def test_the_home_of_no_user_is_no_folder():
    assert "is no folder" in invoke("agent mcp add s --dir ~no-such-user -- true", code=1).err
