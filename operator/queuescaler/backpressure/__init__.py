"""Producers that slow down, and workers that don't make an overload worse. It needs Redis, and no Kubernetes.

The ASGI middleware is in `queuescaler.backpressure.asgi`.
"""

from queuescaler.backpressure.bound import Priority, QueueFullError
from queuescaler.backpressure.concurrency import Aimd
from queuescaler.backpressure.handler import Batches
from queuescaler.backpressure.message import Message
from queuescaler.backpressure.producer import Producer
from queuescaler.backpressure.retries import Retries
from queuescaler.backpressure.worker import Worker

__all__ = ["Aimd", "Batches", "Message", "Priority", "Producer", "QueueFullError", "Retries", "Worker"]
