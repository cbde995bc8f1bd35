from types import SimpleNamespace

import pytest

from sion.ledger.operations import Suspend
from sion.node.sequencer import URGENT_BYTES_MAX, Busy, Limits, Sequencer, Submission, queued_size

SIZE = 4096


class Admitted(SimpleNamespace):
    def __len__(self):
        return 1


def shaped_like_a_suspension(size=SIZE):
    start = b"\1\0\1\0" + bytes(37) + bytes([Suspend.code])
    return Submission([start.ljust(size - queued_size([b""]), b"\0")])


def payment():
    return Submission([bytes(SIZE - queued_size([b""]))])


def offered(sequencer, *submissions):
    for each in submissions:
        sequencer.offer(each)
    return list(submissions)


def admit(sequencer, forged=()):
    taken = sequencer.next_to_admit()
    for each in taken:
        each.admitted = [Admitted(code=each in forged)]
    sequencer.admitted(taken)
    return taken


def test_only_a_small_request_is_urgent():
    assert shaped_like_a_suspension(URGENT_BYTES_MAX).urgent
    assert not shaped_like_a_suspension(URGENT_BYTES_MAX + 1).urgent


def test_neither_kind_takes_the_room_of_the_other():
    sequencer = Sequencer(Limits(queue_bytes=2 * SIZE, urgent_queue_bytes=2 * SIZE))
    for make in (shaped_like_a_suspension, payment):
        offered(sequencer, make(), make())
        with pytest.raises(Busy):
            sequencer.offer(make())


def test_a_current_header_can_be_asked_for_past_a_full_queue():
    sequencer = Sequencer(Limits(queue_bytes=SIZE))
    _, asking = offered(sequencer, payment(), Submission([]))
    assert admit(sequencer) == [asking]


def test_a_forged_suspension_loses_its_place_once_it_is_checked():
    sequencer = Sequencer(Limits(queue_bytes=2 * SIZE))
    (paying,) = offered(sequencer, payment())
    admit(sequencer)
    demoted, shed, real = offered(sequencer, *(shaped_like_a_suspension() for _ in range(3)))
    admit(sequencer, forged=(demoted, shed))
    assert isinstance(shed.outcomes.exception(0), Busy)
    for block in ([real], [paying, demoted]):
        assert sequencer.next_block() == block
        sequencer.answer(block, [b""] * len(block))
    assert sequencer.queued_bytes == 0


def test_a_stream_of_suspensions_does_not_starve_payments():
    sequencer = Sequencer(Limits(block_transactions=4))
    payments = offered(sequencer, *(payment() for _ in range(4)))
    admit(sequencer)
    urgent = offered(sequencer, *(shaped_like_a_suspension() for _ in range(8)))
    admit(sequencer)
    assert sequencer.next_block() == urgent[:2]
    assert sequencer.next_block() == urgent[2:4] + payments[:2]
