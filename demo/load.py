"""Adds messages at random moments. Usage: load.py URL STREAM JOB_SECONDS RATE:SECONDS..."""

import contextlib
import random
import sys
import time

import redis


def main(url: str, stream: str, job_seconds: str, *phases: str) -> None:
    client, chance = redis.Redis.from_url(url), random.Random(1)
    for phase in phases:
        rate, seconds = map(float, phase.split(":"))
        due = time.monotonic()
        end = due + seconds
        while (due := due + chance.expovariate(rate)) < end:
            time.sleep(max(0, due - time.monotonic()))
            if time.monotonic() - due < 1:  # what an outage held up is not sent in a rush afterwards
                with contextlib.suppress(redis.ConnectionError, redis.TimeoutError):
                    client.xadd(stream, {"seconds": job_seconds})


if __name__ == "__main__":
    main(*sys.argv[1:])
