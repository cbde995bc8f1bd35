"""What a verifier holds a new version to, and its copy of the evaluation set. It blocks."""

from pathlib import Path

from sion.errors import SionError
from sion.ledger.fields import short
from sion.skills.bundles import Bundle, skills_home
from sion.skills.evaluation.sets import EvalSet
from sion.skills.promotion.statements import BountySpec, scripts_root
from sion.store.files import write_file
from sion.trust.releases import Release


def keep_set(evals: EvalSet) -> None:
    write_file(_kept_at(evals.digest), evals.data)


def set_of(spec: BountySpec, given: Path | None) -> EvalSet:
    path = given or _kept_at(spec.evaluation)
    if not (given or path.exists()):
        raise SionError(
            f"the bounty's evaluation set, {short(spec.evaluation)}, is not kept here; "
            "get it from the poster, and give it with --evals"
        )
    if (evals := EvalSet.read(path)).digest != spec.evaluation:
        raise SionError(
            f"{path} has the digest {short(evals.digest)}, and the bounty's set has "
            f"{short(spec.evaluation)}; get the poster's very bytes, line endings included"
        )
    return evals


def check_variant(spec: BountySpec, release: Release, variant: Bundle) -> None:
    if variant.root == release.root:
        raise SionError("these are the files of the bounty's own release; give a new version")
    parts = ("name", "description", "permissions")
    changed = [part for part in parts if getattr(variant.skill, part) != getattr(release, part)]
    if changed := changed + ["scripts"] * (scripts_root(variant) != spec.scripts):
        raise SionError(
            f"it changes the {' and '.join(changed)} of {release.name} {release.version}; a "
            "bounty's version may change only the instructions and the other files"
        )


def _kept_at(digest: bytes) -> Path:
    return skills_home() / "specs" / f"{digest.hex()}.json"
