"""The names that producers, workers and the operator agree on."""

import re

RETURNED = "#returned"  # the consumer of entries that wait for whichever worker claims them first
RETRIED = "#retried"  # the same, for dead letters that were sent back


def beside(stream: str, suffix: str) -> str:
    """A key in the stream's hash slot, so that one script can use both on a Cluster."""
    return f"{stream}:{suffix}" if re.search("{[^}]+}", stream) else f"{{{stream}}}:{suffix}"


def sent_key(stream: str, key: str) -> str:
    return beside(stream, f"sent:{key}")


def done_key(stream: str, group: str, key: bytes) -> bytes:
    return beside(stream, f"done:{group}:").encode() + key


def dead_letters_key(stream: str) -> str:
    return beside(stream, "dead")
