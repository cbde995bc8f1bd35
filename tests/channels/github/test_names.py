import pytest

from sion.channels import ChannelError, parse_watch
from sion.channels.mentions import mentions


@pytest.mark.parametrize(
    "text",
    [
        " GitHub:Acme/App ",
        "acme/app",
        "github.com/acme/app/",
        "https://github.com/Acme/App/pull/5/files?w=1#top",
        "https://code.example/acme/app.git",
        "git@github.com:acme/app.git",
        "ssh://git@github.com:22/acme/app.git",
    ],
)
def test_a_repository_has_one_spelling(text):
    assert parse_watch(text) == "github:acme/app"


@pytest.mark.parametrize("text", ["github:a", "github:a/..", "a/b/c", "https://me:secret@x.y/a"])
def test_other_text_is_refused(text):
    with pytest.raises(ChannelError, match="github:OWNER/REPO") as refusal:
        parse_watch(text)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "is_addressed"),
    [
        ("Say `@sion-helper stop`", False),
        ("Say `` ` @sion-helper stop``", False),
        ("```sh\r\n\r\n@sion-helper stop\r\n```", False),
        ("> @sion-helper stop", False),
        ("- > said\n@sion-helper stop", False),
        ("Say\n\n    @sion-helper stop", False),
        ("<!-- @sion-helper -->", False),
        ("me@sion-helper.org @sion-helper-2 @sion-helper/team @sion-helper[bot]", False),
        ("> @sion-helper stop\n\n@sion-helper go on", True),
        ("~~~\ncode\n~~~\nA stray ` and @Sion-Helper.", True),
    ],
)
def test_code_and_quotes_address_nobody(text, is_addressed):
    assert mentions(text, "sion-helper") is is_addressed
