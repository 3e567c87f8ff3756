import asyncio

from queuescaler.runtime.turnstile import Turnstile


async def test_a_task_of_several_steps_does_not_wait_for_a_crowd_that_woke_before_it():
    turnstile, order = Turnstile(), []

    async def loop(number):
        await turnstile.wait()
        order.append(number)

    async def request():
        for _ in range(3):
            await asyncio.sleep(0)
        order.append("answered")

    await asyncio.gather(*map(loop, range(100)), request())

    assert order.index("answered") <= 3
    assert [each for each in order if each != "answered"] == list(range(100))


async def test_a_task_that_is_cancelled_while_it_waits_holds_up_no_other():
    turnstile = Turnstile()
    tasks = [asyncio.create_task(turnstile.wait()) for _ in range(5)]
    await asyncio.sleep(0)

    tasks[2].cancel()

    await asyncio.wait(tasks, timeout=60)
    assert [task.done() and not task.cancelled() for task in tasks] == [True, True, False, True, True]
