"""What a pattern costs: finding 1,000 streams among 10 million other keys, on one server and on a Cluster of three."""

import asyncio
import sys
import time
from statistics import median

from tests.support.redis_cluster import three_nodes
from tests.support.redis_server import RedisServer
from tests.support.streams import sampling

STREAMS, INTERVAL = 999, 2
DEBUG = "enable-debug-command yes"


def busy_seconds(servers):
    return sum(each["usec"] for server in servers for each in server.client.info("commandstats").values()) / 1e6


async def measure(title, servers, tags, keys):
    for server, tag in zip(servers, tags, strict=True):
        server.client.execute_command("DEBUG", "POPULATE", keys // len(servers), f"{{{tag}}}")
        batch = server.client.pipeline(transaction=False)
        for number in range(STREAMS // len(servers)):
            batch.xgroup_create(f"orders:{{{tag}}}:{number}", "workers", "0", mkstream=True)
        batch.execute()
    async with sampling(servers[0].url, streams=[{"pattern": "orders:*"}], cluster=len(servers) > 1) as sampler:
        before, seconds, searching = busy_seconds(servers), [], True
        while searching:
            await asyncio.sleep(INTERVAL - sum(seconds[-1:]))  # in which the search earns its next pages
            began = time.perf_counter()
            reading = await sampler.read()
            seconds.append(time.perf_counter() - began)
            searching = any(remark.reason == "Discovering" for remark in reading.remarks)
        server_ms = 1000 * (busy_seconds(servers) - before) / len(seconds)
    assert len(reading.shares[0].reading.shares) == STREAMS
    print(
        f"{title}: {len(seconds)} samples, so {INTERVAL * len(seconds)} s at the default interval. "
        f"A sample takes {1000 * median(seconds):.0f} ms, and {server_ms:.0f} ms of Redis's time."
    )


async def main(keys=10_000_000):
    with RedisServer(DEBUG) as server:
        await measure("One server", [server], "a", int(keys))
    with three_nodes(DEBUG, "cluster-node-timeout 120000") as nodes:
        await measure("Cluster", nodes, "bca", int(keys))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
