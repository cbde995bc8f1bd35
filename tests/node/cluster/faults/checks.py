"""Judges a run by comparing what the harness saw with the blocks. Each check yields violations."""

import json
from collections import Counter

from sion.crypto import merkle
from sion.ledger.operations import Pay
from sion.node.cluster.rounds import SKEW_MS


def violations(record, ending):
    checks = (_chain, _payments, _budgets, _certificates, _heads, _times, _pulse, _conduct)
    return [violation for check in checks for violation in check(record, ending)]


def _results(ending):
    return (result for block in ending.blocks for result in block.results)


def _chain(record, ending):
    """The newest header commits to every block and outcome that the other checks rely on."""
    history = merkle.Frontier()
    for height, block in enumerate(ending.blocks):
        header = block.header
        if (header.height, header.history_root) != (height, history.root):
            yield f"block {height} does not follow those before it"
        if header.receipts_root != merkle.root([x.outcome.receipt_digest for x in block.results]):
            yield f"block {height} does not hold the outcomes that its header commits to"
        history.append(header.digest)


def _payments(record, ending):
    runs = Counter(result.outcome.digest for result in _results(ending))
    for digest, count in runs.items():
        if count > 1:
            yield f"transaction {digest.hex()} ran {count} times"
    outcomes = {result.outcome.digest: result.outcome for result in _results(ending)}
    for digest, payment in record.payments.items():
        name, ran = f"payment {digest.hex()}", outcomes.get(digest)
        if payment.untaken and ran:
            yield f"{name} ran in block {ran.height}, though its sender was told that it would not"
        for answer in payment.answers:
            if answer.status == "rejected":
                yield f"{name} is valid, and was rejected: {answer.reason}"
            elif ran is None:
                yield f"{name} was acknowledged in block {answer.height}, and is lost"
            elif answer != ran:
                yield f"{name} was acknowledged as {answer}, and the chain has {ran}"
    for result in _results(ending):
        digest = result.outcome.digest
        if isinstance(result.transaction.operation, Pay) and digest not in record.payments:
            yield f"payment {digest.hex()} ran, and nobody sent it"


def _budgets(record, ending):
    paid = Counter()
    for result in _results(ending):
        payment = result.transaction.operation
        if isinstance(payment, Pay) and result.ok:
            _, height = ending.spent[payment.agent]
            paid[payment.agent] += payment.amount * (result.outcome.height <= height)
    for agent, (spent, _) in ending.spent.items():
        if spent != paid[agent]:
            yield f"agent {agent.hex()} paid {paid[agent]}, and its budget fell by {spent}"


def _certificates(record, ending):
    for sighting in record.sightings:
        height = sighting.header.height
        if height >= len(ending.blocks):
            yield f"{sighting.by} showed a certified block {height}, which is lost"
        elif sighting.header != ending.blocks[height].header:
            yield f"{sighting.by} showed a certified block {height} that conflicts with the chain's"


def _heads(record, ending):
    last = ending.blocks[-1].header
    for index, head in enumerate(ending.heads):
        if head != (last.height, last.digest.hex(), last.state_root.hex()):
            yield f"validator {index} ends on {head}, and not on the chain's block {last.height}"


def _times(record, ending):
    """A block was made after its payments were sent, and before it or a later one was seen."""
    seen = [(each.header.height, each.seen_ms) for each in record.sightings]
    seen += [(x.answers[0].height, x.answered_ms) for x in record.payments.values() if x.answers]
    first_seen, latest_ms = dict(sorted(seen, reverse=True)), float("inf")
    for block in reversed(ending.blocks):
        height, time_ms = block.header.height, block.header.time_ms
        latest_ms = min(latest_ms, first_seen.get(height, latest_ms))
        if time_ms > latest_ms + SKEW_MS:
            yield f"block {height} has a time at least {time_ms - latest_ms} ms ahead"
        if height and time_ms < ending.blocks[height - 1].header.time_ms:
            yield f"block {height} has an earlier time than the one before"
        payments = (record.payments.get(each.outcome.digest) for each in block.results)
        sent_ms = max((each.sent_ms for each in payments if each), default=0)
        if time_ms < sent_ms - SKEW_MS - _slowness_ms(record, sent_ms):
            yield f"block {height} has a time at least {sent_ms - time_ms} ms behind"


def _slowness_ms(record, at_ms):
    """The skew counts from the clock of whoever took the payment, which may be a little slow."""
    slow = (each for each in record.faults if -SKEW_MS <= each.offset_ms < 0)
    return max(
        (-x.offset_ms for x in slow if x.started_ms - SKEW_MS <= at_ms <= x.ended_ms), default=0
    )


def _pulse(record, ending):
    for fault in record.faults:
        if fault.offset_ms and fault.alone and pulses_during(record, fault) < 2:
            yield f"the Pulse stood still while one clock was off by {fault.offset_ms} ms"


def pulses_during(record, fault):
    """How many Pulses answered the payments that began and ended under a fault."""
    return len(
        {
            each.answers[0].pulse
            for each in record.payments.values()
            if each.answers
            and fault.started_ms <= each.sent_ms
            and (not fault.ended_ms or each.answered_ms <= fault.ended_ms)
        }
    )


def _conduct(record, ending):
    for index, count in enumerate(ending.evidence):
        if count:
            yield f"validator {index} holds evidence that another signed twice"
    yield from bad_lines(ending.logs)


def bad_lines(logs):
    for index, lines in enumerate(logs):
        if bad := [x for x in lines if not (x.startswith("listening on ") or _is_harmless(x))]:
            more = f" … and the last of {len(bad)} such lines: {bad[-1][:1000]}" * (len(bad) > 1)
            yield f"validator {index} logged: {bad[0][:1000]}{more}"


def _is_harmless(line):
    try:
        return json.loads(line)["level"] in ("debug", "info", "warning") and "Traceback" not in line
    except (ValueError, KeyError, TypeError):
        return False
