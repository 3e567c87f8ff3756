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
