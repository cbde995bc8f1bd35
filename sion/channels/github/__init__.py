"""GitHub's repositories as watches."""

import re
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from sion.channels import ChannelError, Setting

if TYPE_CHECKING:
    from sion.channels.github.channel import GitHub

NAME = "github"
WORDS_MAX = 400
WEIGHS_UNADDRESSED = True

_SITE = re.compile(r"(?:https?|ssh|git)://[^/]+/|[^/:@]+@[^/:]+:/?|[^/:]+\.[^/:]+/")
_REPOSITORY = re.compile(r"([a-z0-9][a-z0-9_-]{0,38})/(?!\.\.?$)([a-z0-9._-]{1,100})")


def parse_watch(text: str) -> str:
    name = text.strip().lower().removeprefix(f"{NAME}:").strip()
    if site := _SITE.match(name):
        name = "/".join(re.split(r"[/?#]", name[site.end() :])[:2])
    name = name.removesuffix("/").removesuffix(".git")
    if not _REPOSITORY.fullmatch(name):
        # A pasted URL may hold a token before its host.
        shown = re.sub(r"//[^/]*@", "//", text[:1000])[:80]
        raise ChannelError(
            f"{shown!r} names no repository; write github:OWNER/REPO, or paste its URL"
        )
    return f"{NAME}:{name}"


def repository_of(watch: str) -> str:
    return watch.removeprefix(f"{NAME}:")


def open_channel(setting: Setting) -> AbstractAsyncContextManager["GitHub"]:
    from sion.channels.github.channel import open_github

    return open_github(setting)
