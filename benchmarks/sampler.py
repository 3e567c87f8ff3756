"""What one sample costs, by the size and the habits of the stream."""

import asyncio
import os
import time
from statistics import median

from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, sampling

FILL = "for n = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'body', ARGV[2]) end"
SAMPLES = 300


def half_read(client, entries, lag_known):
    for _ in range(max(1, entries // 100_000)):
        client.eval(FILL, 1, "jobs", min(entries, 100_000), "x" * 20)
    cursor = b"0-0"
    for _ in range(max(1, entries // 200_000)):
        last = "return redis.call('XRANGE', KEYS[1], ARGV[1], '+', 'COUNT', ARGV[2])[tonumber(ARGV[2])][1]"
        cursor = client.eval(last, 1, "jobs", b"(" + cursor, min(entries // 2, 100_000))
    client.xgroup_create("jobs", "workers", cursor, entries_read=entries // 2 if lag_known else None)


def large_bodies(client):
    create(client, start=add(client, 200, body=os.urandom(2**20))[99])


def dead_consumers(client):
    create(client)
    add(client, 101_000)
    batch = client.pipeline(transaction=False)
    for number in range(10_000):
        batch.xreadgroup("workers", f"dead-{number}", {"jobs": ">"}, count=10)
    batch.execute()


CASES = {
    "empty queue": create,
    "1,000 entries": lambda client: half_read(client, 1000, True),
    "10 million entries": lambda client: half_read(client, 10**7, True),
    "1,000 entries, lag nil": lambda client: half_read(client, 1000, False),
    "10 million entries, lag nil": lambda client: half_read(client, 10**7, False),
    "1 MiB binary bodies": large_bodies,
    "100,000 pending, 10,000 dead consumers": dead_consumers,
}


async def measure(server):
    times = []
    async with sampling(server.url) as sampler:
        for _ in range(SAMPLES):
            sent = server.client.info("stats")["total_net_output_bytes"]
            info_size = server.client.info("stats")["total_net_output_bytes"] - sent
            began = time.perf_counter()
            await sampler.read()
            times.append(time.perf_counter() - began)
            size = server.client.info("stats")["total_net_output_bytes"] - sent - 2 * info_size
    return 1000 * median(times), 1000 * max(times), size / 1024


def main():
    print(f"{'':40}{'median ms':>10}{'worst ms':>10}{'last KiB':>10}")
    for name, fill in CASES.items():
        with RedisServer() as server:
            fill(server.client)
            print(f"{name:40}" + "".join(f"{value:10.1f}" for value in asyncio.run(measure(server))), flush=True)


if __name__ == "__main__":
    main()
