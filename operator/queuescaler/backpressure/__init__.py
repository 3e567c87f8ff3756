"""Producers that slow down, and workers that don't make an overload worse. It needs Redis, and no Kubernetes.

The ASGI middleware is in `asgi`, and the client of the operator's signal in `pressure`. The other modules serve both
`producer` and `worker`.
"""

from queuescaler.backpressure.producer.bound import Priority, QueueFullError
from queuescaler.backpressure.producer.producer import Producer
from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.concurrency import Aimd
from queuescaler.backpressure.worker.handler import Batches
from queuescaler.backpressure.worker.retries import Retries
from queuescaler.backpressure.worker.worker import Worker

__all__ = ["Aimd", "Batches", "Message", "Priority", "Producer", "QueueFullError", "Retries", "Worker"]
