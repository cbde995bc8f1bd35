"""Commands that say what operators' files hold."""

from pathlib import Path

import click

from sion.cli.base import node_options
from sion.cli.common import note, print_line, print_lines, run_stoppable
from sion.cli.node.options import PATH, client_of, warn
from sion.crypto.keys import PublicKeys
from sion.crypto.verifier import BatchVerifier
from sion.ledger.evidence import Evidence
from sion.ledger.genesis import Genesis
from sion.ledger.headers import BadProof
from sion.ops.operators import files, sentences
from sion.ops.operators.members import cautions
from sion.ops.operators.records import Card, Proposal


@click.command()
@click.argument("file", type=PATH)
def show(file: Path) -> None:
    """Check a card, account, genesis, decision or evidence file, and say what it holds."""
    match files.read_any(file):
        case Card(validator):
            print_line(sentences.validator_line(validator))
        case PublicKeys() as keys:
            click.echo(f"account {keys.digest.hex()}")
        case Genesis() as genesis:
            print_lines(sentences.genesis_lines(genesis))
            if all(member.peer for member in genesis.validators):
                warn(cautions(genesis.first_validators))
        case Proposal(signed):
            print_lines(sentences.decision_lines(signed.decision))
            click.echo(f"signatures: {len(signed.signatures)}, which `sion node decide` checks")
        case Evidence() as found:
            _show_evidence(found, file)


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="DIR", help="Save what the node holds as files here.")
@node_options
def evidence(file: Path | None, out: Path | None) -> None:
    """List the node's proofs that a validator signed two headers for one height.

    With FILE, check that one without any node.
    """
    if file and out:
        raise click.UsageError("--out saves a node's evidence, so it goes without FILE")
    if file:
        _show_evidence(files.read(file, Evidence), file)
        return
    held = run_stoppable(_held_evidence())
    for each in held:
        _show_evidence(each, "the node's evidence")
        if out:
            path = out / f"{each.keys.digest.hex()}-{each.headers[0].height}.json"
            files.write(path, each)
            print_line(f"wrote {path}")
    if not held:
        note("the node holds no evidence against any validator")


async def _held_evidence() -> list[Evidence]:
    async with client_of() as client:
        return [view.read() for view in await client.evidence()]


def _show_evidence(found: Evidence, origin: object) -> None:
    try:
        found.check(BatchVerifier())
    except BadProof as error:
        raise BadProof(f"{origin} proves nothing: {error}") from None
    print_lines(sentences.evidence_lines(found))
