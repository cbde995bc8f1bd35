"""Giving a session its agent's memory: the turn's block, the tools, a task and an episode."""

from contextlib import AsyncExitStack, suppress
from functools import partial

from sion.agent import Conversation
from sion.agent.equipment import Equipment
from sion.agent.together import together
from sion.client import NodeUnreachable
from sion.errors import SionError
from sion.memory import block, corrections, proofs
from sion.memory.access import Memory, open_memory
from sion.memory.keeping import Keeper
from sion.memory.owners import own_or_new_log
from sion.memory.tools import Desk
from sion.memory.tools.atoms import atom_tools
from sion.memory.tools.lookup import ReadLive, lookup_tool
from sion.memory.tools.record import record_tools
from sion.memory.tools.sessions import session_search_tool
from sion.store.files import StoreError


async def add_memory(
    conversation: Conversation, equipment: Equipment, stack: AsyncExitStack, read_live: ReadLive
) -> None:
    try:
        log = await _log_of(conversation)
    except StoreError:
        raise
    except SionError as error:
        return _go_without(conversation, equipment, error)
    runtime = conversation.runtime
    try:
        memory = await stack.enter_async_context(open_memory(runtime.client, log, runtime.clock))
    except NodeUnreachable as error:
        return _go_without(conversation, equipment, error)
    with suppress(NodeUnreachable):
        await _check(conversation, memory)
    desk, keeper = Desk(conversation, memory), Keeper(conversation, equipment, memory)
    equipment.tools += [*atom_tools(desk), session_search_tool(desk)]
    equipment.tools += [*record_tools(desk), lookup_tool(desk, read_live)]
    equipment.before_step.append(keeper.before_step)
    equipment.after_said.append(partial(corrections.keep_typed, conversation, memory))
    equipment.after_run.append(keeper.after_run)
    return await block.add_block(conversation, equipment, memory)


async def _log_of(conversation: Conversation) -> bytes:
    if named := conversation.settings.memory:
        return bytes.fromhex(named)
    client, wallet = conversation.runtime.client, conversation.sender.wallet
    return await own_or_new_log(client, wallet, conversation.record.agent)


async def _check(conversation: Conversation, memory: Memory) -> None:
    client, log, wallet = memory.client, memory.log.id, conversation.sender.wallet
    head = (await together((client, log), partial(client.log, log))).value
    if head.writer != wallet.account:
        raise SionError(
            f"{wallet.name} is not the writer of {memory.name}; name one of its own logs with "
            "--memory, or give --memory new"
        )
    await memory.read(lambda contents: proofs.check_head(contents, head))


def _go_without(conversation: Conversation, equipment: Equipment, why: SionError) -> None:
    """It is told when a run starts, since a session is also opened only to try its settings."""
    untold = [f"this session has no memory: {why}"]

    async def tell() -> None:
        if untold:
            conversation.notice(untold.pop())

    equipment.before_step.append(tell)
