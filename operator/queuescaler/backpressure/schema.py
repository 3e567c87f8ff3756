"""What is stored in Redis: a message, and the names that producers, workers and the operator agree on."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

RETURNED = "#returned"  # the consumer of entries that wait for whichever worker claims them first
RETRIED = "#retried"  # the same, for dead letters that were sent back
KEY_FIELD = b"_key"


def beside(stream: str, suffix: str) -> str:
    """A key in the stream's hash slot, so that one script can use both on a Cluster."""
    return f"{stream}:{suffix}" if re.search("{[^}]+}", stream) else f"{{{stream}}}:{suffix}"


def sent_key(stream: str, key: str) -> str:
    return beside(stream, f"sent:{key}")


def done_key(stream: str, group: str, key: bytes) -> bytes:
    return beside(stream, f"done:{group}:").encode() + key


def dead_letters_key(stream: str) -> str:
    return beside(stream, "dead")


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
