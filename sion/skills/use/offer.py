"""After work that took some steps, asking the model whether to keep the procedure."""

from collections.abc import Sequence

from sion.agent import Conversation, SessionRecord, Status
from sion.agent.messages import CallResult, Message, PersonMessage, Reply
from sion.agent.policy import Effect, Verdict, judge
from sion.skills.use import writing

CALLS_MIN = 5

_TOOLS = ("skill_read", "skill_file", writing.TOOL)
# Scripts' conditions search this too.
_QUESTION = (
    "your answer stands. Is this a procedure that later sessions will repeat? If so, keep it with "
    "skill_write, or improve the skill that you used, leaving out private particulars. Else say no"
)


async def offer(conversation: Conversation, ended: SessionRecord) -> None:
    may_write = judge(ended.settings.level, Effect.WRITE) is Verdict.RUN
    if ended.status is Status.DONE and may_write and _is_due(conversation.session.messages):
        await conversation.ask_aside("whether to write a skill", _QUESTION, _TOOLS)


def _is_due(messages: Sequence[Message]) -> bool:
    """Counts back to the last offer, or to the end of the last work that wrote a skill."""
    total = in_this_work = 0
    succeeded: set[str] = set()
    for message in reversed(messages):
        match message:
            case CallResult(call_id, "ok"):
                succeeded.add(call_id)
            case Reply(aside=True):
                break
            case Reply(_, calls):
                if any(each.tool == writing.TOOL and each.id in succeeded for each in calls):
                    break
                in_this_work += len(succeeded)
                succeeded.clear()
            case PersonMessage():
                total, in_this_work = total + in_this_work, 0
                if total >= CALLS_MIN:
                    return True
    return False
