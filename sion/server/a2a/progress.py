"""A task that is at work, as its subscribers see it."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from sion.agent.events import Called, Event, Noticed
from sion.chat.exchange import Follower
from sion.server.a2a.model import (
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    State,
    StatusUpdate,
    Task,
    TaskStatus,
    Update,
)

ANSWER = "answer"

Subscriber = Callable[[Update], None]


class Progress:
    """The text that the model is writing is the artifact ANSWER, until a call shows it is not."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.subscribers: set[Subscriber] = set()
        self.follower = Follower(self._on_session, self._on_text, self._on_event)
        self.is_cancelled = self.has_begun = False
        self.work: asyncio.Task[None]
        self._draft: list[str] = []

    def snapshot(self) -> Task:
        draft = (answer_artifact("".join(self._draft)),) if self._draft else ()
        return replace(self.task, artifacts=self.task.artifacts + draft)

    def finish(self, task: Task) -> None:
        """Tells how it ended, once that is stored."""
        added = task.artifacts[len(self.task.artifacts) :]
        if all(each.artifact_id != ANSWER for each in added):
            self._withdraw_draft()
        for artifact in added:
            is_streamed = bool(self._draft) and artifact == answer_artifact("".join(self._draft))
            self._send(answer_artifact("") if is_streamed else artifact, is_streamed, is_last=True)
        self.task, self._draft = task, []
        self._publish(status_update(task))

    def _on_session(self, session: str) -> None:
        self.task, self.has_begun = replace(self.task, metadata={"session": session}), True
        self._work_on()

    def _on_text(self, text: str) -> None:
        self._send(answer_artifact(text), bool(self._draft), is_last=False)
        self._draft.append(text)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Called | Noticed):
            self._withdraw_draft()
        if isinstance(event, Called):
            self._work_on([Part(f"Calling {event.call.tool}.")])

    def _work_on(self, parts: Sequence[Part] = ()) -> None:
        self.task = in_state(self.task, State.WORKING, parts)
        self._publish(status_update(self.task))

    def _withdraw_draft(self) -> None:
        if self._draft:
            self._draft = []
            self._send(answer_artifact(""), False, is_last=False)

    def _send(self, artifact: Artifact, append: bool, *, is_last: bool) -> None:
        self._publish(ArtifactUpdate(self.task.id, self.task.context_id, artifact, append, is_last))

    def _publish(self, update: Update) -> None:
        for subscriber in self.subscribers:
            subscriber(update)


def answer_artifact(text: str) -> Artifact:
    return Artifact(ANSWER, ANSWER, (Part(text),))


def status_update(task: Task) -> StatusUpdate:
    return StatusUpdate(task.id, task.context_id, task.status)


def in_state(task: Task, state: State, parts: Sequence[Part] = ()) -> Task:
    message = None
    if parts:
        message = Message(
            secrets.token_hex(16), "ROLE_AGENT", tuple(parts), task.context_id, task.id
        )
    return replace(task, status=TaskStatus(state, datetime.now(UTC), message))
