"""The tools through which the model speaks for its work, held to what may be said."""

from collections.abc import Callable
from dataclasses import dataclass

from sion.agent import Conversation
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Tool, failing_as, object_schema
from sion.channels import service, service_of
from sion.errors import SionError
from sion.text import checked_text, clipped
from sion.work import wording
from sion.work.board import Board
from sion.work.items import End, Item, Purpose
from sion.work.rules import Admission

REPORT_LENGTH_MAX = 4000

_STATES = ("progress", "waiting", "ready", "dropped", "blocked", "failed")
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class Reporter:
    board: Board
    item: Item
    conversation: Conversation

    @property
    def words_max(self) -> int:
        return service(service_of(self.item.thread)).WORDS_MAX

    def tools(self) -> list[Tool]:
        return [
            self._tool(
                "work_report",
                "progress and waiting (for a message) are only recorded. ready posts the summary "
                "as the result and ends the work. dropped ends it: there is nothing to do. "
                f"blocked and failed post why it cannot go on. At most {self.words_max} words.",
                object_schema(state={"type": "string", "enum": list(_STATES)}, summary=_TEXT),
                self._report,
            ),
            self._tool(
                "work_ask",
                "Post one short question on the thread, then end your turn to wait for its answer.",
                object_schema({"choices": {"type": "array", "items": _TEXT}}, question=_TEXT),
                self._ask,
            ),
            self._tool(
                "work_hand_back",
                "The latest message asks for more than this work covers: have it weighed as a new "
                "request once this work ends.",
                object_schema(why=_TEXT),
                self._hand_back,
            ),
        ]

    def finish_with(self, last_words: str) -> None:
        """For a run that ended without a report."""
        board, item = self.board, self.item
        text = wording.cut(self.conversation.redact(last_words), self.words_max)
        if item.heard < len(item.inputs):  # it runs again for those
            self._post(Purpose.ANSWER, text)
        else:
            self._post(Purpose.RESULT, text)
            board.end(item, End.COMPLETED, "its last words were its result")

    def _tool(
        self, name: str, description: str, schema: dict[str, object], act: Callable[[Call], str]
    ) -> Tool:
        async def run(call: Call) -> str:
            item, key = self.item, f"{self.conversation.session.turn} {call.id}"
            item.heard = max(item.heard, self.conversation.record.heard)
            if item.last_call is None or item.last_call[0] != key:
                with failing_as("refused"):
                    if item.ending:
                        raise SionError(f"this work is {item.state}; end your turn")
                    item.last_call = key, act(call)
                self.board.save(item)
                await self.board.commit()
            return item.last_call[1]

        return Tool(name, description, schema, Effect.WRITE, run, journaled=False)

    def _report(self, call: Call) -> str:
        board, item, state = self.board, self.item, call.input["state"]
        summary = self._words(call.input["summary"])
        if state in ("progress", "waiting"):
            board.report(item, state, clipped(summary, REPORT_LENGTH_MAX))
            item.has_reported |= state == "waiting"
            return "recorded, and said to no one"
        board.report(item, state, summary := wording.checked_message(summary, self.words_max))
        item.has_reported = True
        if state == "ready":
            self._post(Purpose.RESULT, summary)
            board.end(item, End.COMPLETED, "its result was ready")
        elif state == "dropped":
            if item.mandate.admission is Admission.EXPLICIT:
                self._post(Purpose.ANSWER, summary)
            board.end(item, End.DROPPED, "there was nothing to do")
        else:
            item.blocked, item.failed = (summary, None) if state == "blocked" else (None, summary)
            board.tell_stuck(item, summary, held_for=self._why_held())
        return f"recorded: this work is {item.state}; end your turn"

    def _ask(self, call: Call) -> str:
        item = self.item
        if item.question:
            raise SionError("a question already waits; end your turn")
        choices = [self.conversation.redact(each) for each in call.input.get("choices", ())]
        asked = self._words(call.input["question"])
        item.question, message = wording.checked_question(asked, choices, self.words_max)
        item.has_reported = True
        self._post(Purpose.QUESTION, message)
        return "asked; end your turn, and the answer will come as a message"

    def _hand_back(self, call: Call) -> str:
        item = self.item
        places = [at for at, each in enumerate(item.inputs[: item.heard]) if each.event]
        if not places or places[-1] in item.handed_back:
            raise SionError("no later message on the thread is left to hand back")
        why = clipped(self._words(call.input["why"]), REPORT_LENGTH_MAX)
        item.handed_back.append(places[-1])
        self.board.report(item, "handed back", why)
        return "it will be weighed once this work ends; do none of it now"

    def _words(self, text: str) -> str:
        return self.conversation.redact(checked_text(text, "the text"))

    def _post(self, purpose: Purpose, text: str) -> None:
        self.board.post(self.item, purpose, text, held_for=self._why_held())

    def _why_held(self) -> str | None:
        source = self.conversation.record.marks.confidential
        return source and f"its session is confidential ({source}), so read it first"
