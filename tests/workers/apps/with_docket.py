import asyncio

from docket import Docket
from job import URL, job, send_for_each_line

tasks = [job]


async def produce():
    async with Docket(url=URL) as docket:
        await send_for_each_line(lambda *arguments: docket.add(job)(*arguments))


if __name__ == "__main__":
    asyncio.run(produce())
