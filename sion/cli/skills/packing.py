"""The command that bundles a skill."""

from pathlib import Path

import click

from sion.agent.redaction import Redactor
from sion.cli.common import json_option, print_ascii_json
from sion.cli.skills.supplying import print_others_fields, remark
from sion.client.sentences.phrases import counted, listed
from sion.ledger.fields import readable
from sion.skills.bundles import Bundle
from sion.skills.permissions import permission_fields
from sion.skills.supply.packing import secrets_in, texts_of, write_bundle
from sion.skills.supply.wording import description_field, scripts_of


@click.command()
@click.argument("source", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Write the bundle here.")
@json_option
def pack(source: Path, output: Path | None, as_json: bool) -> None:
    """Print the permissions and root of the skill in DIR, or in a bundle. It needs no node."""
    bundle, redactor = Bundle.read(source), Redactor.load()
    skill, size = bundle.skill, len(bundle.data)
    leaks = [
        f"{x}; take it out before you share it" for x in secrets_in(texts_of(bundle), redactor)
    ]
    warnings, description = [*map(redactor, skill.warnings), *leaks], redactor(skill.description)
    if output:
        write_bundle(bundle, source, output)
    if as_json:
        named = {"name": skill.name, "description": description, "root": bundle.root.hex()}
        declared = {"permissions": readable(skill.permissions), "scripts": scripts_of(bundle)}
        sizes = {"files": len(bundle.files), "bytes": size}
        print_ascii_json({**named, **declared, **sizes, "warnings": warnings})
        return
    print_others_fields(
        (
            ("name", skill.name),
            description_field(description),
            *permission_fields(skill.permissions),
            ("scripts", listed(scripts_of(bundle), ", ") or "none"),
            ("root", bundle.root.hex()),
            ("size", f"{counted(len(bundle.files), 'file')}, {counted(size, 'byte')}"),
            ("written to", str(output) if output else None),
        )
    )
    remark("warning", warnings)
