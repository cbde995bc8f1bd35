import asyncio
import itertools
import subprocess
from contextlib import suppress

import pytest

from sion.agent import Level, Status
from sion.errors import SionError
from sion.store.records import Records
from sion.work.projects.project import Entry, State
from tests.agent.rigs import pay
from tests.agent.senders import lose_answer, lose_request
from tests.commands import SION
from tests.work.projects.rigs import DAY

DONE = {"say": "Done."}
PAST_ANY_VALIDITY = 900


async def cut_short(venture, fault):
    """A session that ends in the middle of its payment of 8 USD. Gives its id."""

    async def dying(deliver):
        with suppress(SionError):
            await fault(deliver)
        raise asyncio.CancelledError

    venture.faults = [dying]
    with pytest.raises(asyncio.CancelledError):
        await venture.work(pay("8"), DONE)
    assert (await venture.money())[:2] == (0, 8)
    return await venture.change(lambda book: book.project.holds[0].session)


async def test_a_payment_past_the_budget_is_refused_before_it_is_sent(venture):
    venture.start()
    await venture.work(pay("5"), pay("3.000001"), pay("3"), pay("0"), DONE)
    first, past, last, nothing = venture.helper.answers
    assert first.startswith("← paid:")
    assert last.startswith("← paid:")
    assert "not sent: project helper/launch has 3 USD left of its budget" in past
    assert "not sent: project helper/launch has spent its budget of 8 USD" in nothing
    assert (venture.submitted, await venture.money()) == (2, (8, 0, 8))
    assert await venture.log("payment") == ["5 USD to bob: hosting", "3 USD to bob: hosting"]
    with pytest.raises(SionError, match="has spent its budget of 8 USD, so it takes no work"):
        await venture.work(DONE)


async def test_a_project_without_a_budget_works_and_sends_nothing(venture):
    venture.start(0)
    assert (await venture.work(pay("1"), pay("0"), DONE)).status is Status.DONE
    assert [each[:11] for each in venture.helper.answers] == ["✗ not sent:"] * 2
    assert venture.submitted == 0


async def test_what_is_refused_unsent_or_declined_is_given_back(venture, sion):
    venture.start()
    await venture.work(pay("7", to="alice"), pay("7", to="nobody"), pay("7"), DONE)
    refused, unsent, _ = venture.helper.answers
    assert "refused by the ledger" in refused
    assert "not sent" in unsent
    waits = await venture.work(pay("1"), DONE, level=Level.L5)
    assert await venture.money() == (7, 0, 7)
    await sion(f"agent continue {waits.id} --decline no")
    assert await venture.money() == (7, 0, 7)
    assert (await venture.log("decision"))[0].startswith("declined ledger_pay")


async def test_sessions_that_pay_at_once_keep_to_the_budget_together(venture):
    async def wait_for_the_others(_):
        async with asyncio.timeout(20):
            while venture.submitted + len(venture.helper.answers) < 6:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    venture.start()
    venture.faults = [wait_for_the_others] * 6
    await venture.hire(pay("3"), DONE)
    async with venture.opened():
        await asyncio.gather(*(venture.session() for _ in range(6)))
    assert (venture.submitted, await venture.money()) == (2, (6, 0, 6))


async def test_processes_that_pay_at_once_keep_to_the_budget_together(venture):
    venture.start()
    await venture.hire(*(pay("0.75", purpose=str(number)) for number in range(6)), DONE)
    command = [*SION, "agent", "project", "work", "helper", "launch"]
    processes = [
        await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL) for _ in range(3)
    ]
    assert [await each.wait() for each in processes] == [0] * 3
    assert await venture.money() == (7.5, 0, 7.5)


@pytest.mark.parametrize("fault", [lose_answer, lose_request])
async def test_an_unknown_outcome_is_counted_once_while_its_session_finds_out(venture, fault):
    venture.start()
    venture.faults = [fault]
    await venture.work(pay("5"), pay("4"), pay("5"), pay("5"), DONE)
    unknown, other, found, replayed = venture.helper.answers
    assert "outcome unknown" in unknown
    assert "has 3 USD left" in other
    assert "paid:" in found
    assert replayed == found
    assert await venture.money() == (5, 0, 5)
    assert len(await venture.log("payment")) == 1


@pytest.mark.parametrize(
    ("fault", "word", "paid"), [(lose_answer, "--done paid", 8), (lose_request, "--not-done", 0)]
)
async def test_a_person_settles_an_unknown_outcome(venture, sion, fault, word, paid):
    venture.start()
    session = await cut_short(venture, fault)
    shown = await sion("agent project show helper launch")
    assert "Counted, its outcome unknown: 8 USD to bob" in shown.out
    await sion(f"{shown.out.split('`sion ')[-1].split('`')[0]} {word}")
    assert await venture.money() == (paid, 0, paid)
    await sion(f"agent continue {session}", code=1 if paid else 0)
    assert await venture.money() == (8, 0, 8)


async def test_a_check_in_finds_a_payment_that_was_made(venture, sion):
    venture.start(9)
    session = await cut_short(venture, lose_answer)
    await venture.tick(DAY)
    assert "paid 8 USD to bob" in venture.reports[0]
    await sion(f"agent continue {session}")
    assert (venture.submitted, await venture.money()) == (1, (8, 0, 8))


async def test_new_work_gives_back_only_what_can_no_longer_run(venture):
    venture.start()
    await cut_short(venture, lose_request)
    with pytest.raises(SionError, match="counting 8 USD whose outcome is unknown"):
        await venture.work(DONE)
    await venture.helper.client.advance(PAST_ANY_VALIDITY)
    await venture.work(DONE)
    assert (venture.submitted, await venture.money()) == (1, (0, 0, 0))


@pytest.mark.parametrize(
    ("fault", "while_paused"), [(lose_answer, (8, 0, 8)), (lose_request, (0, 8, 0))]
)
async def test_a_paused_project_finds_out_and_sends_nothing_again(
    venture, sion, fault, while_paused
):
    venture.start()
    session = await cut_short(venture, fault)
    await venture.move(State.PAUSED)
    assert "is paused" in (await sion(f"agent continue {session}", code=1)).err
    assert (venture.submitted, await venture.money()) == (1, while_paused)


async def test_a_kill_at_any_stored_step_counts_a_payment_once(venture, sion, monkeypatch):
    venture.start(20)
    await venture.hire(pay("1"), DONE)
    write, paid = Records.write, 0

    for step in itertools.count():
        writes = itertools.count()

        def dying(records, writer, step=step, writes=writes):
            if next(writes) >= step:
                raise asyncio.CancelledError
            return write(records, writer)

        ended = None
        async with venture.opened() as account:
            with monkeypatch.context() as patched, suppress(asyncio.CancelledError):
                patched.setattr(Records, "write", dying)
                ended = await venture.session()
            records = await account.sessions.sessions()
        spent, held, on_ledger = await venture.money()
        assert spent <= on_ledger <= spent + held <= paid + 1
        for record in records:
            if record.status is not Status.DONE:
                await sion(f"agent continue {record.id}")
        paid = len(records)
        assert await venture.money() == (paid, 0, paid)
        if ended:
            break
    assert step > 8


@pytest.mark.parametrize("closing", ["paused", "stopped", "done", "past its end", "spent"])
async def test_a_project_that_closes_in_a_session_pays_no_more(venture, sion, closing):
    def close(book):
        if closing == "past its end":
            book.project.ends_seconds = 0
        elif closing == "spent":
            book.add(Entry(0, "note", "a domain", "ann", book.project.left))
        else:
            book.move(State(closing), "ann", 0)

    venture.start()
    waits = await venture.work(pay("1"), DONE, level=Level.L5)
    venture.faults = [lambda _: venture.account.change(close)]
    ended = await venture.work(pay("2"), pay("3"), DONE)
    assert closing in (venture.helper.answers[1] if closing == "spent" else ended.why)
    assert closing in (await sion(f"agent continue {waits.id} --approve", code=1)).err
    assert closing in (await sion("agent project work helper launch", code=1)).err
    assert (venture.submitted, await venture.helper.remaining_usd()) == (1, 18)


async def test_a_payment_approved_while_paused_goes_out_after_resuming(venture, sion):
    venture.start()
    waits = await venture.work(pay("1"), DONE, level=Level.L5)
    await venture.move(State.PAUSED)
    await sion(f"agent continue {waits.id} --approve", code=1)
    await venture.move(State.ACTIVE)
    await sion(f"agent continue {waits.id}")
    assert await venture.money() == (1, 0, 1)
