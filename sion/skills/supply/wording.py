"""A release as it is put to a person. Each value is one line, whatever its publisher wrote."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sion.agent.vault import Vault
from sion.client.sentences.phrases import Names, listed, usd
from sion.errors import SionError
from sion.ledger.assurance.policies import Policy
from sion.ledger.bonds import Bond
from sion.ledger.fields import readable
from sion.ledger.money import format_usd
from sion.skills.bundles import Bundle, read_files
from sion.skills.permissions import permission_fields
from sion.skills.skill import DESCRIPTION_LENGTH_MAX, is_script
from sion.skills.supply.backers import Backed
from sion.skills.supply.installing import Plan
from sion.text import clipped
from sion.trust.releases import Permissions

Field = tuple[str, str | None]

_DECLARES_NOTHING = (
    "nothing, so its scripts get no network and no secret, and no call skips its approval; "
    "its instructions still steer the agent"
)


def description_field(description: str) -> Field:
    return "description", clipped(description, DESCRIPTION_LENGTH_MAX)


def scripts_of(bundle: Bundle) -> list[str]:
    return sorted(path for path, content in bundle.files.items() if is_script(path, content))


def release_fields(backed: Backed, policy: Policy, name: Names) -> Iterator[Field]:
    published, release = backed.published, backed.published.release
    state, status = published.info.state, published.info.status
    when = {
        "Active": f"until Pulse {state.valid_until}",
        "Expired": f"after Pulse {state.valid_until}",
        "Falsified": f"at Pulse {state.falsified_at}",
    }[status]
    yield "release", published.id.hex()
    yield "skill", f"{release.name} {release.version}"
    yield description_field(release.description)
    yield "status", f"{status} {when}"
    yield "challengeable", f"until Pulse {state.challenge_until}"
    yield "publisher", name(published.publisher)
    yield "root", release.root.hex()
    yield "previous", release.previous.hex() if release.previous else None
    yield "locator", clipped(release.locator or "", 300) or None
    yield from permission_fields(release.permissions)
    yield "declares", _DECLARES_NOTHING if release.permissions == Permissions() else None
    for backer in backed.backers:
        text = _bond(backer.bond, name)
        text += "" if backer.bond.broken else f", {usd(backer.bond.free)} of it free"
        if backer.is_auditor:
            judge = _bond(backer.adjudicator, name)
            text += f"; {backer}, {backer.claim.status}; adjudicator {judge}"
            if (permille := backer.claim.state.detection_permille) < 1000:
                text += f"; detection {permille / 1000:g}"
        yield "auditor's bond" if backer.is_auditor else "publisher's bond", text
    yield from (("evidence", result.hex()) for result in release.evidence)
    yield "adjudicator", _bond(backed.adjudicator, name)
    if state.detection_permille < 1000:
        yield "detection", f"{state.detection_permille / 1000:g}"
    yield "can back", can_back(backed, policy)


def can_back(backed: Backed, policy: Policy) -> str:
    most, (numerator, denominator) = backed.most(policy), policy.kappa
    text = f"{usd(most)} at kappa {numerator / denominator:g}"
    if (uncapped := backed.most_without_evidence(policy)) > most:
        text += f", and {usd(uncapped)} but for its evidence"
    return text


def release_json(backed: Backed, policy: Policy, name: Names) -> dict[str, Any]:
    published = backed.published
    backers = [
        {
            "claim": backer.claim.id.hex(),
            "role": "auditor" if backer.is_auditor else "publisher",
            "status": backer.claim.status,
            "bond": _bond_json(backer.bond),
            "adjudicator": _bond_json(backer.adjudicator),
        }
        for backer in backed.backers
    ]
    return {
        "id": published.id.hex(),
        "status": published.info.status,
        "publisher": published.publisher.hex(),
        **readable(published.release),
        "valid_until": published.info.state.valid_until,
        "challenge_until": published.info.state.challenge_until,
        "detection_permille": published.info.state.detection_permille,
        "adjudicator": _bond_json(backed.adjudicator),
        "backers": backers,
        "can_back_usd": format_usd(backed.most(policy)),
        "objections": backed.objections(policy),
        "cautions": backed.cautions(policy, name),
    }


def consent_fields(plan: Plan, bundle: Bundle, name: Names) -> list[Field]:
    """It blocks."""
    missing = sorted(set(bundle.skill.permissions.secrets) - set(Vault("secret").names()))
    way_out = "; `sion agent secret add NAME` stores one"
    required = plan.policy.required(plan.value)
    return [
        *release_fields(plan.backed, plan.policy, name),
        ("scripts", listed(scripts_of(bundle), ", ") or "none"),
        ("not yet stored", ", ".join(missing) + way_out if missing else None),
        *_changes(plan, bundle, name),
        ("at risk", f"{usd(plan.value)}, for which {usd(required)} of backing is needed"),
    ]


def _changes(plan: Plan, bundle: Bundle, name: Names) -> Iterator[Field]:
    if (earlier := plan.earlier) is None:
        return
    published = plan.backed.published
    if earlier.id == published.id:
        yield "renews", "this release, which is installed"
        return
    later = ", which came later" * (earlier.info.state.serial > published.info.state.serial)
    yield "replaces", f"{earlier} by {name(earlier.publisher)}{later}"
    old, new = _grants(earlier.release.permissions), _grants(published.release.permissions)
    yield "newly allowed", ", ".join(each for each in new if each not in old) or "nothing"
    yield "no longer allowed", ", ".join(each for each in old if each not in new) or None
    with suppress(SionError, OSError):  # someone has put into the folder what no bundle holds
        files = read_files(plan.slot.folder)
        changed = [
            x for x in sorted({*files, *bundle.files}) if files.get(x) != bundle.files.get(x)
        ]
        yield "changed files", listed(changed, ", ") or "none"


def _grants(permissions: Permissions) -> list[str]:
    return [
        *(f"tool {each}" for each in permissions.tools),
        *(f"host {each}" for each in permissions.hosts),
        *(f"secret {each}" for each in permissions.secrets),
        f"{permissions.seconds} s" if permissions.seconds else "the sandbox's time limit",
    ]


def _bond(bond: Bond, name: Names) -> str:
    amount = f"broken, {usd(bond.slashed)} slashed" if bond.broken else usd(bond.unslashed)
    return f"{name(bond.owner)}:{bond.label}, {amount}"


def _bond_json(bond: Bond) -> dict[str, Any]:
    return {"id": bond.id.hex(), **readable(bond)}
