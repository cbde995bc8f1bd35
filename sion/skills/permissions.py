"""What a skill's front matter declares that it may do, and how that is put to a person."""

import re
from collections.abc import Iterator, Mapping

from sion.agent.egress import HostPattern
from sion.agent.rules import Rule
from sion.agent.vault import Vault
from sion.errors import SionError
from sion.skills.front_matter import Field, FrontMatter
from sion.trust.releases import Permissions

TOOLS, NETWORK, SECRETS, TIMEOUT = "allowed-tools", "sion-network", "sion-secrets", "sion-timeout"
ANY_HOST = "*"
ITEMS_MAX = 256

# Other runtimes' names for the same tools.
_ALIASES = {
    "bash": "shell",
    "write": "write_file",
    "edit": "write_file",
    "read": "read_file",
    "glob": "list_files",
    "ls": "list_files",
    "webfetch": "fetch_url",
    "websearch": "web_search",
}
_TOOL = re.compile(r"[^\s,(]+(?:\((?:[^()]|\([^()]*\))*\)?)?")


def read_permissions(matter: FrontMatter, fields: Mapping[str, Field]) -> Permissions:
    """`fields` has those of the four keys above that the skill gives."""
    hosts = _items(matter, fields.get(NETWORK))
    if [host.lower() for host in hosts] in (["true"], ["false"]):
        hosts = [ANY_HOST] if hosts[0].lower() == "true" else []
    secrets = _items(matter, fields.get(SECRETS))
    checks = (NETWORK, hosts, HostPattern.parse), (SECRETS, secrets, Vault("secret").check_name)
    for key, items, check in checks:
        try:
            for item in items:
                check(item)
        except SionError as error:
            raise matter.error(fields[key].line, f"{key}: {error}") from None
    return Permissions(
        tuple(dict.fromkeys(_rules(matter, fields[TOOLS]))) if TOOLS in fields else (),
        tuple(dict.fromkeys(host.lower() for host in hosts)),
        tuple(secrets),
        _seconds(matter, fields[TIMEOUT]) if TIMEOUT in fields else None,
    )


def permission_fields(permissions: Permissions) -> list[tuple[str, str]]:
    hosts = ("any public host" if host == ANY_HOST else host for host in permissions.hosts)
    seconds = permissions.seconds
    return [
        ("allowed tools", ", ".join(permissions.tools) or "none"),
        ("network", ", ".join(hosts) or "none"),
        ("secrets", ", ".join(permissions.secrets) or "none"),
        ("time limit", f"{seconds} s" if seconds else "the sandbox's"),
    ]


def _text(matter: FrontMatter, given: Field) -> str:
    if isinstance(given.value, str):
        return given.value
    words = [item for item in given.value or () if isinstance(item, str)]
    if given.value is None or len(words) < len(given.value):
        raise matter.error(given.line, f"{given.key} must be words with spaces between them")
    matter.warn(given.line, f"{given.key} is a list, where the specification has one string")
    return " ".join(words)


def _bounded(matter: FrontMatter, given: Field, items: list[str]) -> list[str]:
    if len(items) > ITEMS_MAX:
        raise matter.error(given.line, f"{given.key} has over {ITEMS_MAX} items; name fewer")
    return list(dict.fromkeys(items))


def _items(matter: FrontMatter, given: Field | None) -> list[str]:
    return _bounded(matter, given, re.findall(r"[^\s,]+", _text(matter, given))) if given else []


def _rules(matter: FrontMatter, given: Field) -> Iterator[str]:
    for text in _bounded(matter, given, _TOOL.findall(_text(matter, given))):
        try:
            rule = Rule.parse(text)
        except SionError:
            matter.warn(given.line, f"{text[:80]!a} in {TOOLS} is no rule, and allows nothing")
            continue
        tool = _ALIASES.get(rule.tool, rule.tool.removeprefix("mcp__").replace("__", "_"))
        pattern = None if rule.pattern == "*" else rule.pattern
        if pattern and tool == "shell":
            pattern = re.sub(r" \*$", ":*", pattern)
        yield f"{tool}({pattern})" if pattern else tool


def _seconds(matter: FrontMatter, given: Field) -> int:
    if not (found := re.fullmatch(r"0*([1-9][0-9]{0,8}) ?s?", _text(matter, given).strip())):
        raise matter.error(given.line, f'{TIMEOUT} must be whole seconds, as in "45"')
    return int(found[1])
