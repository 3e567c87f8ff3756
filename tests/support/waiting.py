import time


def wait_for(check, what, timeout=180, every=0.5):
    """Returns check()'s first true value. The timeout is only for failing: it is far above what anything takes."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result
