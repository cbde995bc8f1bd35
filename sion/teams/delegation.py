"""The tools and duties of a session that may hand work out."""

from functools import partial

from sion.agent import Conversation
from sion.agent.equipment import Equipment
from sion.teams.hiring import hiring_tools
from sion.teams.retirement import retire
from sion.teams.review import Reviewer
from sion.teams.spawning import Spawner
from sion.teams.subagents import DEPTH_MAX, Subagents


async def add_delegation(conversation: Conversation, equipment: Equipment) -> None:
    settings, record, review = conversation.settings, conversation.record, None
    if settings.review_models:
        judges = await conversation.open_models(settings.review_models)
        review = Reviewer(lambda prompt: conversation.ask(prompt, judges))
    adjudicator = bytes.fromhex(settings.adjudicator) if settings.adjudicator else None
    equipment.tools += hiring_tools(conversation.sender, adjudicator, review)
    if record.depth < DEPTH_MAX:
        models = await conversation.open_models(settings.subagent_models)
        equipment.tools.append(
            Spawner(conversation, Subagents(conversation, models, review)).tool()
        )
    if record.parent:
        equipment.after_run.append(partial(retire, conversation))
        equipment.briefing.append("Another agent gave you the task, and reads your last answer.")
