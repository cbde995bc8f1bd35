import pytest

from sion.channels.discord import MESSENGER


@pytest.mark.parametrize(
    ("markdown", "written"),
    [
        ("# T\n**a** _b_ ~~c~~", "### T\n\n**a** *b* ~~c~~"),
        ("__init__ 2 * 3 ||x|| <@1>", r"\_\_init\_\_ 2 \* 3 \|\|x\|\| \<@1>"),
        ("a_b https://a.example/a_b", r"a\_b https://a.example/a_b"),
        ("\\# a\n\\> b\n-# c", "\\# a\n\\> b\n\\-# c"),
        ("> a\n>\n> b", "> a\n> \n> b"),
        ("`` a`b ``", "`` a`b ``"),
        ("````\n```\n````", "```\n`\u200b`\u200b`\n```"),
        ("[a](https://a.example/b_(c))", "[a](<https://a.example/b_%28c%29>)"),
        ("[https://a.example](https://b.example)", "https://a.example (https://b.example)"),
    ],
)
def test_markdown_becomes_discords_and_text_stays_text(markdown, written):
    assert MESSENGER.markup.render(markdown) == written
