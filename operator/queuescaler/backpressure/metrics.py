"""Prometheus series, in prometheus-client's default registry."""

from prometheus_client import Counter, Gauge


def _counter(name: str, description: str) -> Counter:
    return Counter(f"queuescaler_backpressure_{name}_total", description, ["stream"])


ACCEPTED = _counter("accepted", "Messages that a producer added.")
SHED = _counter("shed", "Sends that were refused because the stream was full.")
DROPPED = _counter("dropped", "Waiting messages that were deleted to make room.")
DUPLICATES = _counter("duplicates", "Sends and deliveries that were skipped for their idempotency key.")
RETRIED = _counter("retried", "Attempts after the first.")
DEAD_LETTERED = _counter("dead_lettered", "Messages moved to the dead-letter stream.")
EXPIRED = _counter("expired", "Messages acknowledged unhandled because of their age.")
IN_FLIGHT = Gauge("queuescaler_backpressure_in_flight", "Messages that this process holds.", ["stream"])
