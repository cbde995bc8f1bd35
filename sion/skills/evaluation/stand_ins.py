"""Tools that only answer from a table, so a stranger's case can reach nothing."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta, field

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Output, Tool
from sion.skills.evaluation.checks import Written, has_fields

ANSWERS_MAX = 256

_KINDS = {
    str: "A string.",
    int: "A number.",
    float: "A number.",
    bool: "True or false.",
    list: "An array.",
    dict: "An object.",
}


class Answer(Written, frozen=True):
    when: dict[str, Any] = field(default_factory=dict)
    says: str | None = None
    error: bool | str = False
    """A text stands for `says`."""
    outside: bool | str = False
    """A text stands for `says`, if that is not given."""

    @property
    def text(self) -> str:
        texts = (each for each in (self.says, self.error, self.outside) if isinstance(each, str))
        return next(texts, "failed" if self.error else "ok")


class StandIn(Written, frozen=True):
    name: str
    description: str = ""
    effect: Effect = Effect.READ
    answers: Annotated[tuple[Answer, ...], Meta(max_length=ANSWERS_MAX)] = ()
    otherwise: str = "ok"

    def tool(self, checked: Iterable[Mapping[str, Any]]) -> Tool:
        """It takes any input. The model is told the fields that its answers and the `checked`
        inputs name, since it could not guess them."""
        inputs = (*(answer.when for answer in self.answers), *checked)
        fields = {
            name: {"description": _KINDS.get(type(value), "Any value.")}
            for each in inputs
            for name, value in each.items()
        }
        schema = {"type": "object", "properties": fields, "additionalProperties": True}
        return Tool(self.name, self.description or self.name, schema, self.effect, self._answer)

    async def _answer(self, call: Call) -> Output:
        answer = next((each for each in self.answers if has_fields(call.input, each.when)), None)
        if answer is None:
            return Output(self.otherwise)
        source = self.name if answer.outside else None
        if answer.error:
            raise CallFailed(answer.text, outside=source)
        return Output(answer.text, source)
