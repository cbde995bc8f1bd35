"""Skills on the disk, for the tests of this package and of its commands."""


def skill_text(name, description="Refunds an order.", body="Look the order up.", extra=""):
    """`extra` is more lines of front matter."""
    extra = extra.strip("\n") + "\n" * bool(extra)
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n{body}\n"


def write_skill(parent, name, files=None, **parts):
    """`files` maps further paths to their text."""
    for path, text in {"SKILL.md": skill_text(name, **parts), **(files or {})}.items():
        (parent / name / path).parent.mkdir(parents=True, exist_ok=True)
        (parent / name / path).write_text(text)
    return parent / name
