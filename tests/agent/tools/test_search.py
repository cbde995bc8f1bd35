import pytest

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Tool, object_schema
from sion.agent.tools.search import ANSWER_CHARACTERS_MAX, HITS_MAX, searchable


def tool(name, description="", **properties):
    return Tool(name, description, object_schema(**properties), Effect.EXTERNAL, None)


TOOLS = [
    tool("git_listOpenIssues", "Shows\nthem.", repo={"type": "string"}),
    tool("git_close_issue"),
    tool("sky_now", "The weather.", zip={"description": "A postal code"}),
    *(tool(f"misc_filler{number}", "Fills a gap. " * 300) for number in range(50)),
]


async def call(tool_name, /, **input):
    (found,) = (each for each in searchable(TOOLS) if each.name == tool_name)
    return await found.run(Call("c1", tool_name, input))


def test_only_two_tools_are_listed():
    tools = searchable(TOOLS)
    assert [each.name for each in tools if each.listed] == ["tools_search", "tools_call"]
    assert [each.name for each in tools if not each.listed] == [each.name for each in TOOLS]
    assert "53 more (git, sky, misc)" in tools[-2].description


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("open issue", "git_listOpenIssues"),
        ("closing issues", "git_close_issue"),
        ("closeIssue", "git_close_issue"),
        ("postal", "sky_now"),
        (" misc_filler49 ", "misc_filler49"),
    ],
)
async def test_a_tool_is_found_by_its_words(query, first):
    assert (await call("tools_search", query=query)).startswith(f"{first} (external): ")


async def test_a_hit_says_all_that_a_call_needs():
    assert (await call("tools_search", query="repo")).splitlines() == [
        "git_listOpenIssues (external): Shows them.",
        '  input: {"additionalProperties":false,"properties":{"repo":{"type":"string"}},'
        '"required":["repo"],"type":"object"}',
    ]


async def test_an_answer_is_bounded():
    answer = await call("tools_search", query="gap")
    assert answer.count("misc_filler") == HITS_MAX
    assert answer.endswith("matches too; search for that name to see it.")
    assert len(answer) < ANSWER_CHARACTERS_MAX + 1000


@pytest.mark.parametrize("query", ["", "zebra"])
async def test_no_hit_names_what_there_is(query):
    assert (await call("tools_search", query=query)).endswith("one of: git, sky, misc.")
