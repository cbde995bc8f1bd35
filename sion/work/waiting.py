"""What of a profile's work waits for a person, each with the command that answers it."""

from collections.abc import Iterator

from sion.channels import service_of
from sion.client.sentences.phrases import counted
from sion.profiles.store import Profiles
from sion.work.hearing import MEMORY
from sion.work.items import Item, Stage, Unweighed
from sion.work.store import TROUBLES, UNWEIGHED, WorkStore, work_folder


def needs_person() -> list[tuple[str, str]]:
    """Subjects and sentences, for every profile. It blocks."""
    found: list[tuple[str, str]] = []
    for profile in Profiles().names():
        if not work_folder(profile).exists():
            continue
        with WorkStore(profile) as store:
            for item in store.active_items():
                subject = f"work {store.profile}/{item.id}"
                found += ((subject, each) for each in _needs(item, f"{store.profile} {item.id}"))
            watches = store.rules().watches
            current = {*watches, *map(service_of, watches), MEMORY}
            for key, trouble in store.scan(TROUBLES, str).items():
                if key in current:
                    found.append((f"watch {store.profile}/{key}", trouble))
            if unweighed := list(store.scan(UNWEIGHED, Unweighed).values()):
                count, why = counted(len(unweighed), "message"), unweighed[-1].error
                found.append((f"work {profile}", f"{count} will be weighed again: {why}"))
            found += ((f"work {profile}", damage) for damage in store.damaged.values())
    return found


def _needs(item: Item, names: str) -> Iterator[str]:
    def command(verb: str) -> str:
        return f"sion agent work {verb} {names}"

    heading = f"{item.state} ({item.mandate.title})."
    answering = (
        f"{'Use' if item.silent else 'Answer on the thread, or'}: {command('answer')} <answer>"
    )
    if item.stage is Stage.ASKS:
        yield f"{heading} It asks: {item.question} {answering}"
    if item.approval and item.approval.by is None:
        yield (
            f"{heading} It would call {item.approval.call}, and waits since {item.approval.why}: "
            f"{command('approve')} --request {item.approval.request} (or add --decline <why>)"
        )
    if item.stage in (Stage.BLOCKED, Stage.FAILED):
        why = (item.blocked or item.failed or "").rstrip(".")
        yield f"{heading} Why: {why}. {answering}, or: {command('retry')}"
    if (message := item.unsent) and message.held:
        yield (
            f"its {message.purpose} was not sent: {message.error}. `{command('show')}` has it. "
            f"Send it with: {command('retry')}"
        )
    if item.claim_error and item.owes_claim:
        yield f"its mandate is not yet on the ledger, and is tried again: {item.claim_error}"
