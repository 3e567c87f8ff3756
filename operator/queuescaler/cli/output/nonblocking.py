"""Output that never waits for its reader, so that a full pipe can't stop the event loop."""

import errno
import io
import logging
import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

MAX_PENDING_BYTES = 2**20
CLOSE_TIMEOUT = 1.0  # seconds that the reader gets to take the last lines

log = logging.getLogger(__name__)


@contextmanager
def unblocked_stdio(*, needs_stdout: bool = False) -> Iterator[None]:
    """With `needs_stdout`, printing raises BrokenPipeError once the reader has gone."""
    # Each stream logs what it dropped as it ends, so the real stderr is the last thing to be put back.
    with (
        ExitStack() as redirects,
        unblocked(sys.stderr, "standard error") as stderr,
        unblocked(sys.stdout, "standard output", needs_reader=needs_stdout) as stdout,
    ):
        redirects.enter_context(redirect_stderr(stderr))
        redirects.enter_context(redirect_stdout(stdout))
        yield


@contextmanager
def unblocked(stream: TextIO, name: str, *, needs_reader: bool = False) -> Iterator[TextIO]:
    """A stream to use in place of `stream`. What its reader is too slow for is dropped, and counted in the log."""
    with ExitStack() as stack:
        try:
            descriptor = stream.fileno()
        except (AttributeError, ValueError):
            pass  # it is in memory, or None because the process began without it
        else:
            writer = _BackgroundWriter(descriptor, name, needs_reader)
            stack.callback(writer.finish)
            stream = io.TextIOWrapper(writer, stream.encoding, "backslashreplace", line_buffering=True)
            stack.callback(stream.flush)
        yield stream


class _BackgroundWriter(io.BufferedIOBase):
    """A thread does the waiting. O_NONBLOCK would not do: workers share the descriptor, and their writes would fail."""

    def __init__(self, descriptor: int, name: str, needs_reader: bool) -> None:
        self._descriptor, self.name, self._needs_reader = descriptor, name, needs_reader
        self._changed = threading.Condition()
        self._pending = bytearray()
        self._dropped_lines = 0
        self._error: OSError | None = None
        self._finished = False
        self._thread = threading.Thread(target=self._write_pending, name=name, daemon=True)
        self._thread.start()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        if data and self._lost_needed_reader():
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        with self._changed:
            if len(self._pending) < MAX_PENDING_BYTES:
                self._pending += data
                self._changed.notify()
            else:
                self._dropped_lines += data.count(b"\n")
        return len(data)

    def finish(self) -> None:
        with self._changed:
            self._finished = True
            self._changed.notify()
        self._thread.join(CLOSE_TIMEOUT)
        self._drop_pending()
        self._report_dropped()

    def _write_pending(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._finished)
                if not self._pending:
                    return
                # A pipe keeps a write of this size in one piece, so no worker's output lands inside a line.
                end = self._pending.rfind(b"\n", 0, select.PIPE_BUF) + 1 or len(self._pending)
                lines = self._pending[:end]
            try:
                written = os.write(self._descriptor, lines)
            except BlockingIOError:  # a process that shares the descriptor set O_NONBLOCK
                select.select([], [self._descriptor], [])
            except OSError as error:
                self._drop_pending()
                was_working, self._error = self._error is None, error
                if was_working and not self._lost_needed_reader():
                    log.warning("Can't write to %s: %s. Its lines are dropped.", self.name, error.strerror)
            else:
                self._error = None
                with self._changed:
                    del self._pending[:written]
                if not self._pending:
                    self._report_dropped()

    def _lost_needed_reader(self) -> bool:
        return self._needs_reader and isinstance(self._error, BrokenPipeError)

    def _drop_pending(self) -> None:
        with self._changed:
            self._dropped_lines += self._pending.count(b"\n")
            self._pending.clear()

    def _report_dropped(self) -> None:
        with self._changed:
            count, self._dropped_lines = self._dropped_lines, 0
        if count and not self._lost_needed_reader():
            log.warning("Lines dropped because %s did not take them: %d", self.name, count)
