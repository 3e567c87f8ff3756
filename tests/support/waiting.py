import asyncio
import time


def wait_for(check, what, timeout=180, every=0.5):
    """Returns check()'s first true value. The timeout is only for failing: it is far above what anything takes."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result


async def eventually(check, what, timeout=180, every=0.1):  # noqa: ASYNC109
    """The same, for a test whose event loop must keep running."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(every)
    return result
