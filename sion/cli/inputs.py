"""Files that commands are given."""

import re
from pathlib import Path

from sion.crypto.bundle import bundle_root
from sion.errors import SionError
from sion.ledger.fields import check_text

FILE_BYTES_MAX = 256 << 20
FOLDER_FILES_MAX = 10_000

_PATH = re.compile(
    r"""(?: [.~]{0,2}[/\\] | [a-z]:\\ ) \S+             # from a root, a home or here
    | [^\s:]+ [/\\] [^\s:]+ \.[a-z]\w{0,4}              # a folder and an extension
    | [^\s:]+ \.(?:md|rst|txt|json|log|pdf|csv|ya?ml|toml|html|docx|xlsx|png|zip)""",
    re.IGNORECASE | re.VERBOSE,
)


def names_file(text: str) -> bool:
    """For an option that takes a file or text. A mistyped path must not pass for the text."""
    if not is_file(text) and _PATH.fullmatch(text.strip()):
        raise SionError(f"there is no file {text}; check the path, or give the text in words")
    return is_file(text)


def is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except (OSError, ValueError):  # too long for a path, or not one at all
        return False


def read_file(path: str | Path, bytes_max: int = FILE_BYTES_MAX) -> bytes:
    with Path(path).open("rb") as file:
        content = file.read(bytes_max + 1)
    if len(content) > bytes_max:
        raise SionError(f"{path} is over the limit of {bytes_max} bytes; give a smaller file")
    return content


def read_folder(folder: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = FILE_BYTES_MAX
    for path in folder.rglob("*"):
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise SionError(f"{path} is a link or a special file; put a copy in its place")
        if path.is_file():
            room -= path.stat().st_size
            if room < 0 or len(files) == FOLDER_FILES_MAX:
                raise SionError(
                    f"{folder} holds over {FOLDER_FILES_MAX} files or {FILE_BYTES_MAX} bytes; "
                    "leave some out"
                )
            files[path.relative_to(folder).as_posix()] = read_file(path)
    return files


def as_digest(text: str) -> bytes | None:
    return bytes.fromhex(text.strip()) if re.fullmatch("[0-9a-fA-F]{64}", text.strip()) else None


def digest_of(text: str, *, text_too: bool = True) -> bytes:
    """Of the file with this name if there is one. Else the digest that it spells, or its own."""
    if not is_file(text) and (digest := as_digest(text)):
        return digest
    if not text_too or names_file(text):
        return bundle_root(read_file(text))
    check_text("text", text)
    return bundle_root(text.encode())
