"""A list of numbers in a temporary file, so that a long history needs no more memory than a short one."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice

CHUNK = 8192  # numbers
_BYTES = array("d").itemsize


class Spool:
    def __init__(self, numbers: Iterable[float] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._length = 0
        self.extend(numbers)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> float:
        return self._chunk(range(self._length)[index], 1)[0]

    def extend(self, numbers: Iterable[float]) -> None:
        rest = iter(numbers)
        while chunk := array("d", islice(rest, CHUNK)):
            self._file.write(chunk)
            self._length += len(chunk)

    def read(self, start: int = 0) -> Iterator[float]:
        """Any number of readers may be under way at once."""
        return chain.from_iterable(self._chunk(index, CHUNK) for index in range(start, self._length, CHUNK))

    def _chunk(self, index: int, count: int) -> "array[float]":
        self._file.flush()
        return array("d", os.pread(self._file.fileno(), count * _BYTES, index * _BYTES))
