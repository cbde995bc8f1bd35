"""Filling a log, and reading all that its folder holds."""

from sion.memory import notes
from sion.memory.atoms import Atom, Origin
from sion.memory.handbook import handbook_folder

ANN = Origin("cli:ann", 1000.0)


def fact(value, subject="shop", relation="sold", kind="fact", origin=ANN):
    return Atom(kind, subject, relation, value, origin)


async def remember(memory, *atoms):
    """Returns their numbers. A string stands for a fact."""
    made = [fact(each) if isinstance(each, str) else each for each in atoms]
    return await memory.change(lambda contents: [notes.remember(contents, each) for each in made])


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def write_page(name, text):
    (path := handbook_folder() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="")
