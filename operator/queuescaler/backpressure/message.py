import time
from collections.abc import Mapping
from dataclasses import dataclass

KEY_FIELD = b"_key"


@dataclass(slots=True)
class Message:
    id: bytes
    fields: Mapping[bytes, bytes]
    attempt: int = 1
    sent_back: bool = False  # it is a dead letter's old entry, which someone wants handled in spite of its age

    @property
    def key(self) -> bytes | None:
        """The idempotency key that it was sent with."""
        return self.fields.get(KEY_FIELD)

    @property
    def age(self) -> float:
        """Seconds since it was added, by this machine's clock."""
        return time.time() - int(self.id.partition(b"-")[0]) / 1000
