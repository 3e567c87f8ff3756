"""Threads for plain functions. The standard pool won't do: a call that hangs in it keeps the process from ending."""

import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_Job = tuple[Future[Any], Callable[[], Any]]


class DaemonThreads:
    """Idle ones are used again, since handlers keep their database connections in thread-local storage."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._idle, self._started = threading.Semaphore(0), 0

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        future: Future[Any] = Future()
        context = contextvars.copy_context()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, args=(self._jobs, self._idle), daemon=True).start()
            self._started += 1
        self._jobs.put((future, lambda: context.run(function, argument)))
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
        self._jobs, self._idle, self._started = queue.SimpleQueue(), threading.Semaphore(0), 0

    @staticmethod
    def _work(jobs: "queue.SimpleQueue[_Job | None]", idle: threading.Semaphore) -> None:
        for future, call in iter(jobs.get, None):
            if not future.set_running_or_notify_cancel():
                idle.release()
                continue
            try:
                result = call()
            except BaseException as error:
                idle.release()
                # A future refuses StopIteration, and would never end.
                future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)
            else:
                idle.release()
                future.set_result(result)
