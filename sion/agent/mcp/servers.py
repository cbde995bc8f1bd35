"""The servers that the operator added, each in a small file with its pins. Everything blocks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from sion.agent.mcp.definitions import Definition
from sion.agent.vault import Vault
from sion.errors import SionError
from sion.store.documents import read_document, write_document
from sion.store.files import locked, sion_home, sync_folder

SECONDS_DEFAULT = 60.0

_VERSION = 1
# With no underscore here, `<server>_<tool>` can be read in only one way.
_NAME = re.compile(r"[a-z][a-z0-9-]{0,31}")


class Server(Struct, kw_only=True):
    name: str
    url: str | None = None
    bearer: str | None = None
    """The name of the stored secret that is its token."""
    command: tuple[str, ...] = ()
    folder: str | None = None
    environment: dict[str, str] = {}
    secrets: dict[str, str] = {}
    """Variables, and the names of the stored secrets that they hold."""
    seconds: float = SECONDS_DEFAULT
    may_sample: bool = False
    pins: dict[str, Definition] | None = None
    """By tool. None until a review is accepted."""
    shown: str | None = None
    """The digest of what the latest review showed, unless that was accepted."""

    def __post_init__(self) -> None:
        if (self.url is None) == (not self.command):
            raise ValueError("a server has either a URL or a command")

    def command_line(self, verb: str) -> str:
        return f"`sion agent mcp {verb} {self.name}`"


class Servers:
    def __init__(self) -> None:
        self._folder = sion_home() / "agents" / "mcp"

    def names(self) -> list[str]:
        return sorted(p.stem for p in self._folder.glob("*.json") if _NAME.fullmatch(p.stem))

    def get(self, name: str) -> Server:
        if (server := read_document(path := self._path(name), Server, _VERSION)) is None:
            raise self._unknown(path)
        server.name = path.stem  # A copied file must not share the original's pins and login.
        return server

    def add(self, server: Server) -> None:
        try:
            write_document(self._path(server.name), server, _VERSION, overwrite=False)
        except FileExistsError:
            raise SionError(
                f"there is an MCP server {server.name} already; choose another name, or first run "
                f"{server.command_line('remove')}"
            ) from None

    @contextmanager
    def changing(self, name: str) -> Iterator[Server]:
        with self.locked():
            server = self.get(name)
            yield server
            write_document(self._path(name), server, _VERSION)

    def remove(self, name: str) -> None:
        with self.locked():
            if not (path := self._path(name)).exists():
                raise self._unknown(path)
            Vault("oauth").remove(tokens_entry(path.stem))
            path.unlink()
            sync_folder(self._folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self._folder / "lock"):
            yield

    def _path(self, name: str) -> Path:
        return self._folder / f"{server_name(name)}.json"

    def _unknown(self, path: Path) -> SionError:
        others = f" (added: {', '.join(names)})" if (names := self.names()) else ""
        return SionError(
            f"there is no MCP server {path.stem}{others}; `sion agent mcp add` adds one"
        )


def server_name(text: str) -> str:
    if not _NAME.fullmatch(name := text.strip().lower()):
        raise SionError(
            f"{text[:40]!a} cannot name an MCP server; use a letter and then up to 31 letters, "
            "digits and hyphens"
        )
    return name


def tokens_entry(name: str) -> str:
    """Where in the vault a server's login is."""
    return f"mcp {name}"
