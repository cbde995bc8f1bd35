"""Limits of skills that other tests do not go just past."""

import json
from types import SimpleNamespace

import pytest

from sion.crypto import bundle
from sion.skills import bundles, connections, front_matter, permissions, skill
from sion.skills.evaluation import sets, stand_ins
from sion.skills.promotion import lineage
from sion.skills.use import folders, running, scripts
from tests.limits.edges import check_edge, check_schema_edge, nested
from tests.skills.folders import skill_text
from tests.skills.test_connections import DECLARED, signed

TEXT = skill_text("a")
MATTER = "name: a\ndescription: b\n# "


def with_matter(extra):
    return skill.parse_skill(skill_text("a", extra=extra))


def declaring(key, item):
    return lambda n: with_matter(f"metadata:\n  {key}: {' '.join(map(item.format, range(n)))}")


def packed(*paths):
    return bundles.Bundle.of({"SKILL.md": TEXT.encode()} | dict.fromkeys(paths, b""))


def with_folders(count):
    pairs, single = divmod(count, 2)
    return packed(*(f"{n}/a/f" for n in range(pairs)), *["last/f"] * single)


def case(**fields):
    written = {"skill": "a", "cases": [{"id": "a", "task": "Do.", "checks": ["done"]} | fields]}
    return sets.EvalSet.decode(json.dumps(written).encode())


def answering(*answers):
    return case(tools=[{"name": "look", "answers": answers}])


VALUES = {
    "file": (skill.SKILL_BYTES_MAX, lambda n: skill.decode_skill(TEXT.encode().ljust(n), "a")),
    "front matter": (
        front_matter.FRONT_MATTER_BYTES_MAX,
        lambda n: skill.parse_skill(f"---\n{MATTER.ljust(n - 1, 'x')}\n---\nDo.\n"),
    ),
    "its nesting": (front_matter.NESTING_MAX, lambda n: with_matter(f"x: {nested(n - 1)}")),
    "tools": (
        permissions.ITEMS_MAX,
        lambda n: with_matter(f"allowed-tools: {' '.join(f't{each}' for each in range(n))}"),
    ),
    "hosts": (permissions.ITEMS_MAX, declaring("sion-network", "h{}.test")),
    "secrets": (permissions.ITEMS_MAX, declaring("sion-secrets", "KEY{}")),
    "arguments": (
        scripts.ARGUMENTS_BYTES_MAX,
        lambda n: scripts.Script("a.sh", b"", ["x" * n], None, None),
    ),
    "files": (bundles.FILES_MAX, lambda n: packed(*map(str, range(n - 1)))),
    "folders": (bundles.FOLDERS_MAX, with_folders),
    "depth": (bundles.DEPTH_MAX, lambda n: packed("a/" * n + "f")),
    "path": (bundle.PATH_BYTES_MAX, lambda n: packed((("a" * 99 + "/") * 10).ljust(n, "f"))),
    "name": (bundles.NAME_BYTES_MAX, lambda n: packed("f" * n)),
    "id": (sets.ID_LENGTH_MAX, lambda n: case(id="x" * n)),
    "task": (sets.TASK_LENGTH_MAX, lambda n: case(task="x" * n)),
    "checks": (sets.CHECKS_MAX, lambda n: case(checks=["done"] * n)),
    "stand-ins": (sets.TOOLS_MAX, lambda n: case(tools=[{"name": f"t{k}"} for k in range(n)])),
    "answers": (stand_ins.ANSWERS_MAX, lambda n: answering(*[{"says": "ok"}] * n)),
    # The case, its tools, the tool, its answers, the answer and its `when` are six levels.
    "a case's nesting": (
        sets.NESTING_MAX,
        lambda n: answering({"when": {"a": nested(n - 6)}, "says": "ok"}),
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_at_its_limit_is_taken_and_one_more_is_refused(name):
    limit, make = VALUES[name]
    check_edge(make, limit)


def test_skills_are_looked_for_only_so_far(tmp_path, monkeypatch):
    def found(top, *paths):
        for path in paths:
            (folder := tmp_path / top / path).mkdir(parents=True)
            (folder / "SKILL.md").write_text(skill_text(folder.name))
        return len(list(folders._skill_files(tmp_path / top, folders.Shelf())))

    way = "x/" * (folders.DEPTH_MAX - 1)
    assert found("deep", f"{way}a", f"{way}x/b") == 1
    monkeypatch.setattr(folders, "FOLDERS_MAX", 3)
    assert found("wide", "a", "b", "c") == 2  # the top is one


def test_evidence_of_all_roots_is_bounded(monkeypatch):
    monkeypatch.setattr(connections, "EVIDENCE_LOGS_MAX", 2)
    paths = [signed("drop.invalid", root).keep(DECLARED) for root in "abc"]
    assert [path.exists() for path in paths] == [False, True, True]


def test_a_script_takes_only_so_many_arguments():
    tool = running.Runner.tool(SimpleNamespace(_why_offline=str, _call=None))
    check_schema_edge(
        tool, lambda n: {"name": "a", "script": "b", "args": [""] * n}, running.ARGUMENTS_MAX
    )


async def test_a_lineage_is_followed_only_so_far(monkeypatch):
    async def release(_, identifier):
        return SimpleNamespace(
            release=SimpleNamespace(previous=identifier[1:], name="a"), publisher=b""
        )

    monkeypatch.setattr(lineage, "read_release", release)
    for more in (0, 1):
        chain, ending = await lineage._chain(
            None, await release(None, bytes(lineage.STEPS_MAX + more))
        )
        assert (len(chain), len(ending)) == (lineage.STEPS_MAX, more)


def test_a_long_compatibility_is_warned_of():
    for more in (0, 1):
        text = "x" * (skill.COMPATIBILITY_LENGTH_MAX + more)
        assert len(with_matter(f"compatibility: {text}").warnings) == more
