"""The names that kombu, Celery's transport, gives to keys and channels."""

from queuescaler.resource.celery import Celery

DEFAULT_STEPS = (0, 3, 6, 9)
DEFAULT_SEPARATOR = "\x06\x16"


class Keys:
    def __init__(self, options: Celery) -> None:
        self._prefix = options.global_key_prefix or ""
        self._steps = sorted({0, *(options.priority_steps or DEFAULT_STEPS)})
        self.separator = options.separator or DEFAULT_SEPARATOR
        self.unacked, self.unacked_index = f"{self._prefix}unacked", f"{self._prefix}unacked_index"

    def lists(self, queue: str) -> list[str]:
        return [
            f"{self._prefix}{queue}{self.separator}{step}" if step else self._prefix + queue for step in self._steps
        ]

    def bindings(self, exchange: str) -> str:
        return f"{self._prefix}_kombu.binding.{exchange}"

    def channels(self, database: int) -> tuple[str, ...]:
        events = ("online", "heartbeat", "offline")
        return tuple(f"{self._prefix}/{database}.celeryev/worker.{event}" for event in events)
