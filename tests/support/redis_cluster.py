"""A real Redis Cluster of three primaries. The keys b, c and a are on the first, second and third."""

from contextlib import ExitStack, contextmanager

from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_for


def cluster(node, *arguments):
    return node.client.execute_command("CLUSTER", *arguments)


@contextmanager
def three_nodes(*config):
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(RedisServer("cluster-enabled yes", "cluster-port {spare}", *config)) for _ in range(3)
        ]
        for number, node in enumerate(nodes):
            cluster(node, "ADDSLOTSRANGE", 16384 * number // 3, 16384 * (number + 1) // 3 - 1)
            cluster(node, "SET-CONFIG-EPOCH", number + 1)
        for node in nodes[1:]:
            cluster(node, "MEET", "127.0.0.1", nodes[0].port, nodes[0].spare_port)
        wait_until_formed(nodes)
        yield nodes


def wait_until_formed(nodes):
    wait_for(lambda: all(b"cluster_state:ok" in cluster(node, "INFO") for node in nodes), "the cluster", every=0.1)
