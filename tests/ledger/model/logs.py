"""The heads of memory logs."""

from sion.ledger.logs import CommitLog, OpenLog
from sion.ledger.refusals import Refusal
from tests.ledger.model.ids import digest, extends, merkle_root
from tests.ledger.model.records import Log
from tests.ledger.model.spending import acting_agent
from tests.ledger.model.world import Call, World, require


def open_log(world: World, call: Call, operation: OpenLog) -> None:
    if operation.agent:
        acting_agent(world, call, operation.agent)
    log = Log(call.sender, operation.agent, operation.policy, world.now, 0, merkle_root([]))
    world.logs[digest("memory log", call.digest)] = log


def commit(world: World, call: Call, operation: CommitLog) -> None:
    log = world.logs.get(operation.log)
    require(log, Refusal.UNKNOWN_LOG)
    require(log.writer == call.sender, Refusal.NOT_THE_WRITER)
    require(not log.sealed, Refusal.LOG_SEALED)
    if log.agent:
        acting_agent(world, call, log.agent)
    require(operation.size >= log.size, Refusal.LOG_SHRINKS)
    grown = extends(log.size, log.root, operation.size, operation.root, operation.proof)
    require(grown, Refusal.NOT_AN_EXTENSION)
    log.size, log.root, log.sealed = operation.size, operation.root, operation.seal
    log.index, log.manifest = operation.index, operation.manifest
    log.commits, log.committed_at = log.commits + 1, world.now
