import asyncio
import time
from itertools import groupby

from queuescaler.runtime.pacer import MAX_PAUSE, MOST_IN_A_ROW, Pacer
from tests.support.virtual_time import compute, virtual


@virtual
async def test_a_task_of_several_steps_does_not_wait_for_a_crowd_that_woke_before_it():
    pacer, order = Pacer(), []

    async def loop(number):
        await pacer.start()
        order.append(number)

    async def request():
        for _ in range(3):
            await asyncio.sleep(0)
        order.append("answered")

    await asyncio.gather(*map(loop, range(100)), request())

    assert order.index("answered") <= 3
    assert [each for each in order if each != "answered"] == list(range(100))


@virtual
async def test_a_task_that_is_cancelled_while_it_waits_holds_up_no_other():
    pacer = Pacer()
    tasks = [asyncio.create_task(pacer.start()) for _ in range(5)]
    await asyncio.sleep(0)

    tasks[2].cancel()

    await asyncio.wait(tasks, timeout=60)
    assert [task.done() and not task.cancelled() for task in tasks] == [True, True, False, True, True]


async def turns(pacer, count, step):
    """Returns how many were under way when each began."""
    under_way, seen = set(), []

    async def turn(number):
        await pacer.start()
        under_way.add(number)
        seen.append(len(under_way))
        for _ in range(50):
            await step()
        await pacer.decide()
        under_way.remove(number)

    await asyncio.gather(*map(turn, range(count)))
    return seen


@virtual
async def test_with_more_work_than_a_core_can_do_few_turns_are_under_way():
    async def step():
        compute(0.001)
        await asyncio.sleep(0)

    assert max(await turns(Pacer(), 100, step)) < 10


@virtual
async def test_turns_that_wait_for_a_silent_server_hold_up_no_other():
    assert max(await turns(Pacer(), 100, lambda: asyncio.sleep(0.1))) == 100


@virtual
async def test_a_turn_starts_however_busy_something_else_keeps_the_loop():
    pacer, began = Pacer(), time.monotonic()
    starts = asyncio.gather(*(pacer.start() for _ in range(10)))
    while not starts.done():
        compute(0.05)
        await asyncio.sleep(0)

    assert time.monotonic() - began < 20 * MAX_PAUSE


@virtual
async def test_turns_that_are_due_together_take_each_step_together_and_none_waits_for_a_whole_crowd():
    pacer, steps = Pacer(), []

    async def turn():
        for step in (pacer.start, pacer.decide, pacer.act):
            await step()
            steps.append(step.__name__)

    await asyncio.gather(*(turn() for _ in range(10 * MOST_IN_A_ROW)))

    rows = [len(list(row)) for _, row in groupby(steps)]
    assert len(rows) < len(steps) / 10
    assert max(rows) <= MOST_IN_A_ROW + 2
