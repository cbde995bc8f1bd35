"""Searches the workspace's text. It blocks."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from sion.agent.tools import CallFailed, Output
from sion.agent.workspace.access import Workspace
from sion.agent.workspace.documents import Document, NotText
from sion.agent.workspace.marks import marked_as
from sion.agent.workspace.tree import Status, is_file, is_folder, name_of
from sion.text import printable

HITS_MAX = 100
HIT_CHARACTERS_MAX = 300
FILE_BYTES_MAX = 8 << 20
SECONDS_MAX = 20

# RE2's time is at worst the text's length times this.
_INSTRUCTIONS_MAX = 3000
_GLOB_CHARACTERS_MAX = 200
_SKIPPED = frozenset((".git", ".hg", ".venv", "node_modules", "__pycache__"))


def search(
    workspace: Workspace, pattern: str, top: str, glob: str, redact: Callable[[str], str]
) -> Output:
    expression = _compiled(pattern)
    wanted = _spellings(glob)
    survey = workspace.marks.survey()
    # Finding nothing in a confidential file tells something too, so one must ask for that.
    asked = Output("", None, survey.of(top, workspace.tree.status(top)).confidential)
    sources: list[tuple[str, Status]] = []
    hits: list[str] = []
    confidential = unread = 0
    ending = []
    deadline = time.monotonic() + SECONDS_MAX
    for path, status in _files(workspace, top):
        if len(hits) > HITS_MAX or time.monotonic() > deadline:
            ending.append("stopped before the last file; narrow the search")
            break
        if not any(fnmatchcase(f"/{path}", each) for each in wanted):
            continue
        if not asked.confidential and survey.confidential.includes(path, status):
            confidential += 1
            continue
        try:
            content, status = workspace.tree.read(path, FILE_BYTES_MAX)
        except OSError:
            unread += 1
            continue
        with suppress(NotText):
            if found := _hits(expression, content, HITS_MAX + 1 - len(hits), redact):
                hits += [f"{printable(path)}:{hit}" for hit in found]
                sources.append((path, status))
    if len(hits) > HITS_MAX:
        ending = [f"only the first {HITS_MAX} lines are shown; narrow the search"]
    if confidential:
        ending.append(f"confidential files left out: {confidential}; name one as path to search it")
    if unread:
        ending.append(f"files left out as unreadable or over {FILE_BYTES_MAX >> 20} MiB: {unread}")
    lines = hits[:HITS_MAX] or ["no line matches"]
    survey = workspace.marks.survey()  # another run may have marked a file meanwhile
    marks = (survey.of(*source) for source in sources)
    return marked_as("\n".join([*lines, *(f"({note})" for note in ending)]), asked, *marks)


def _compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_nl = options.never_capture = True
    try:
        expression = re2.compile(b"(?m)" + pattern.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise CallFailed(
            f"the pattern is no regular expression ({printable(reason)}); put \\ before a special "
            "character, and use no look-around or back-reference"
        ) from None
    if expression.programsize > _INSTRUCTIONS_MAX:
        raise CallFailed("the pattern is too large; use a shorter one, with fewer repeats")
    return expression


def _spellings(glob: str) -> list[str]:
    """What fnmatch needs for a glob such as `src/**/*.{c,h}`, at any depth."""
    if len(glob) > _GLOB_CHARACTERS_MAX:
        raise CallFailed(f"glob is over {_GLOB_CHARACTERS_MAX} characters; use a shorter one")
    glob = "*/" + (glob.strip().removeprefix("./").lstrip("/") or "*")
    braces = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", glob)
    globs = [braces[1] + each + braces[3] for each in braces[2].split(",")] if braces else [glob]
    return [*globs, *(each.replace("**/", "") for each in globs)]


def _files(workspace: Workspace, top: str) -> Iterator[tuple[str, Status]]:
    if not (status := workspace.tree.status(top)) or not is_folder(status):
        with workspace.tree.file(top) as (_, status):
            yield top, status
        return
    for path, status in workspace.tree.walk(top, lambda folder: name_of(folder) not in _SKIPPED):
        if is_file(status):
            yield path, status


def _hits(
    expression: Any, content: bytes, count_max: int, redact: Callable[[str], str]
) -> list[str]:
    """Each `NUMBER:LINE`, with a long line cut around its match."""
    text = Document.decode(content).shown.encode()
    hits: list[str] = []
    position, number = 0, 1
    while len(hits) < count_max and (found := expression.search(text, position)):
        start = text.rfind(b"\n", 0, found.start()) + 1
        if start == len(text):
            break
        end = len(text) if (end := text.find(b"\n", found.start())) < 0 else end
        number += text.count(b"\n", position, start)
        line = redact(text[start:end].decode())
        if len(line) > HIT_CHARACTERS_MAX:
            column = len(text[start : found.start()].decode(errors="ignore"))
            first = max(min(column, len(line)) - HIT_CHARACTERS_MAX // 3, 0)
            line = f"…{line[first : first + HIT_CHARACTERS_MAX]}…"
        hits.append(f"{number}:{line}")
        if (position := end + 1) >= len(text):
            break
        number += 1
    return hits
