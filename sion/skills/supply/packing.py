"""A bundle on its way out of this machine. It blocks."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sion.agent.redaction import PLACEHOLDER, Redactor
from sion.crypto.bundle import MAGIC
from sion.errors import SionError
from sion.skills.bundles import Bundle
from sion.store.files import write_file


def secrets_in(texts: Iterable[tuple[str, str]], redactor: Redactor) -> Iterator[str]:
    """`texts` pairs each place with what stands there. The sentences name no value."""
    for place, text in texts:
        if (cut := redactor(text)) != text:
            marks = set(PLACEHOLDER.findall(cut)) - set(PLACEHOLDER.findall(text))
            names = ", ".join(sorted(mark[8:-1] for mark in marks)) or "a secret"
            yield f"{redactor(place)} holds the value of {names}"


def texts_of(bundle: Bundle) -> Iterator[tuple[str, str]]:
    for path, content in bundle.files.items():
        # Without its zero bytes, UTF-16 reads as what it spells.
        yield path, path + "\n" + content.replace(b"\0", b"").decode(errors="replace")


def check_no_secrets(texts: Iterable[tuple[str, str]]) -> None:
    if found := next(secrets_in(texts, Redactor.load()), None):
        raise SionError(f"{found}, which would become public; take it out")


def check_travels(bundle: Bundle) -> None:
    try:
        Bundle.of(bundle.files)
    except SionError as error:
        raise SionError(f"away from its folder the skill would not load: {error}") from None


def write_bundle(bundle: Bundle, source: Path, output: Path) -> None:
    """It replaces only another bundle."""
    check_travels(bundle)
    folder = source.parent if source.name == bundle.skill_file else source
    if folder.is_dir() and output.resolve().is_relative_to(folder.resolve()):
        raise SionError(f"{output} would become part of the skill; put it outside {folder}")
    if output.exists() and not _is_bundle(output):
        raise SionError(f"{output} exists and is no bundle; name another file")
    write_file(output, bundle.data)


def _is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MAGIC.startswith(file.read(len(MAGIC)))
