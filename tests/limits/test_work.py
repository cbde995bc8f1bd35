"""Limits of work, projects and schedules that other tests do not go just past."""

from datetime import UTC, datetime

import pytest

from sion.channels import github
from sion.cli import projects
from sion.work import briefing, github_tools, rules, wording
from sion.work.projects import project
from sion.work.schedules import timing
from tests.commands import invoke
from tests.limits.edges import check_edge


def named(count, value):
    return dict.fromkeys(map(str, range(count)), value)


def question(words=1, choices=()):
    return wording.checked_question("so " * (words - 1) + "why?", choices, 400)


def scheduled(kind, text):
    return timing.parse_timing(kind, text, "UTC", 0)


def cron_line(length):
    return "0" * (2 - length % 2) + ",0" * ((length - 9) // 2) + " * * * *"


VALUES = {
    "watches": (rules.WATCHES_MAX, lambda n: rules.Rules(watches=named(n, rules.Watch())).check()),
    "rules": (rules.RULES_MAX, lambda n: rules.Rules(rules=named(n, rules.Rule("Do."))).check()),
    "rule": (rules.RULE_LENGTH_MAX, lambda n: rules.parse_rule("a=" + "x" * n)),
    "comment": (
        github.WORDS_MAX,
        lambda n: wording.checked_message("so " * n, github.WORDS_MAX),
    ),
    "question": (wording.QUESTION_WORDS_MAX, question),
    "choices": (wording.CHOICES_MAX, lambda n: question(choices=["yes"] * n)),
    "choice": (wording.CHOICE_WORDS_MAX, lambda n: question(choices=["so " * n])),
    "note": (project.LINE_LENGTH_MAX, lambda n: project.checked_line("x" * n, "the note")),
    "interval": (
        timing.INTERVAL_YEARS_MAX * timing._YEAR_SECONDS,
        lambda n: scheduled("every", f"{n}s"),
    ),
    "time": (
        timing.AHEAD_YEARS_MAX * timing._YEAR_SECONDS,
        lambda n: scheduled("at", datetime.fromtimestamp(n, UTC).isoformat()),
    ),
    "cron": (timing.CRON_LENGTH_MAX, lambda n: scheduled("cron", cron_line(n))),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_at_its_limit_is_taken_and_one_more_is_refused(name):
    limit, make = VALUES[name]
    check_edge(make, limit)


def test_a_session_reads_only_the_start_of_a_message():
    most = briefing.TEXT_LENGTH_MAX
    told = [briefing._quoted("dana", "~" * size) for size in (most, most + 1)]
    assert [(each.count("~"), "…" in each) for each in told] == [(most, False), (most, True)]


def test_a_projects_goal_and_milestones_have_limits():
    def refusal(goal, milestones):
        options = [f"--milestone={number}" for number in range(milestones)]
        return invoke(
            "agent project start nobody a --budget 1 --goal", "x" * goal, *options, code=1
        )

    goal, milestones = projects.GOAL_LENGTH_MAX, projects.MILESTONES_MAX
    assert "no profile" in refusal(goal, milestones).err
    assert "shorten it" in refusal(goal + 1, milestones).err
    assert "milestones" in refusal(goal, milestones + 1).err


async def test_a_github_tools_answer_is_bounded():
    async def answer(*sizes):
        async def blocks():
            for size in sizes:
                yield "~" * size

        return await github_tools._part(blocks(), 1)

    block = github_tools.BLOCK_LENGTH_MAX
    rest = github_tools.ANSWER_LENGTH_MAX - block - 2 * len("\n\n")
    assert set(await answer(block, rest)) == {"~", "\n"}
    assert "from=2" in await answer(block, rest + 1)
    assert "(1 more characters" in await answer(block + 1)
