"""Redis's patterns, matched here, so that one search can serve many of them."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

_TOKEN = re.compile(rb"\[(\^?)((?:\\.|.-.|[^]])*+)]?|\\?(.)", re.DOTALL)
_MEMBER = re.compile(rb"\\(.)|(.)-(.)|(.)", re.DOTALL)


class Glob:
    def __init__(self, pattern: str) -> None:
        self.text = pattern.encode()
        self.prefix = re.split(rb"[*?[\\]", self.text)[0]  # of every key that matches
        pieces = [b""]  # between the stars
        for token in _TOKEN.finditer(self.text):
            if token[0] == b"*":
                pieces.append(b"")
            else:
                pieces[-1] += b"." if token[0] == b"?" else re.escape(token[3]) if token[3] else _one_of(token)
        # Each inner piece takes its first place and keeps it, or many stars would take exponential time.
        inner = b"".join(b"(?>.*?%b)" % piece for piece in pieces[1:-1])
        self._regex = re.compile(pieces[0] + inner + (b".*" + pieces[-1] if pieces[1:] else b""), re.DOTALL)

    def among(self, keys: Sequence[bytes]) -> Iterator[bytes]:
        """The keys must be sorted."""
        near = takewhile(lambda key: key.startswith(self.prefix), islice(keys, bisect_left(keys, self.prefix), None))
        return filter(self._regex.fullmatch, near)


def _one_of(token: re.Match[bytes]) -> bytes:
    ends = (b"".join(member) for member in _MEMBER.findall(token[2]))
    ranges = b"".join(rb"\x%02x-\x%02x" % (min(each), max(each)) for each in ends)
    return b"[%b%b]" % (token[1], ranges) if ranges else b"." if token[1] else b"(?!)"
