"""The parts of GitHub's objects that never change. Their links lead to a host that cannot exist."""

import hashlib
import time
import zlib
from functools import cache, lru_cache

API = "https://api.github.invalid"
WEB = "https://github.invalid"
LONG_AGO = "2020-01-01T00:00:00Z"

USER_LINKS = "events followers following gists organizations received_events repos starred"
REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare
    contents contributors deployments downloads events forks git_commits git_refs git_tags hooks
    issue_comment issue_events issues keys labels languages merges milestones notifications pulls
    releases stargazers statuses subscribers subscription tags teams trees"""
REPOSITORY_COUNTS = """forks forks_count network_count open_issues open_issues_count size
    stargazers_count subscribers_count watchers watchers_count"""
REPOSITORY_FLAGS = """archived disabled fork has_discussions has_downloads has_pages has_projects
    has_wiki private"""


@lru_cache(1024)
def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def commit_id(*parts):
    return hashlib.sha1(repr(parts).encode()).hexdigest()


def identity(kind, number, url):
    return {"id": number, "node_id": f"{kind}_{number}", "url": url}


def links(**targets):
    return {name: {"href": target} for name, target in targets.items()}


@cache
def user(login, kind=None):
    """A login that ends in `[bot]` is a bot's, unless `kind` says otherwise."""
    page = login.removesuffix("[bot]")
    url = f"{API}/users/{page}"
    return {
        **identity("U", zlib.crc32(login.lower().encode()), url),
        **{f"{name}_url": f"{url}/{name}" for name in [*USER_LINKS.split(), "subscriptions"]},
        "login": login,
        "type": kind or ("User" if page == login else "Bot"),
        "avatar_url": f"{WEB}/{page}.png",
        "html_url": f"{WEB}/{page}",
        "gravatar_id": "",
        "site_admin": False,
    }


def account(who):
    """From a login, from what `user` gives, or from None for an account that is gone."""
    return user(who) if isinstance(who, str) else who


def profile(login):
    return {
        **user(login),
        **dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"]),
        **dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0),
        "user_view_type": "public",
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
    }


def app(slug):
    return {
        "id": zlib.crc32(slug.encode()),
        "node_id": f"A_{slug}",
        "slug": slug,
        "name": slug.replace("-", " ").title(),
        "owner": user("apps", "Organization"),
        "description": None,
        "external_url": WEB,
        "html_url": f"{WEB}/apps/{slug}",
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
        "permissions": {"checks": "write"},
        "events": [],
    }


def repository(number, full_name):
    owner, name = full_name.split("/")
    url = f"{API}/repos/{full_name}"
    return {
        **identity("R", number, url),
        **{f"{link}_url": f"{url}/{link}" for link in REPOSITORY_LINKS.split()},
        **{f"{way}_url": f"{WEB}/{full_name}.git" for way in ["clone", "git", "ssh", "svn"]},
        **dict.fromkeys(REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(REPOSITORY_FLAGS.split(), False),
        **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
        **dict.fromkeys(["created_at", "pushed_at", "updated_at"], LONG_AGO),
        "name": name,
        "full_name": full_name,
        "owner": user(owner, "Organization"),
        "html_url": f"{WEB}/{full_name}",
        "default_branch": "main",
        "has_issues": True,
    }
