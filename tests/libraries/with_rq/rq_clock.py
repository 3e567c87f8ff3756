"""Sets RQ's clock apart from Redis's. As a program: rq_clock SECONDS, and then the arguments of `rq`."""

import datetime
import sys
from types import SimpleNamespace

import rq.utils
from rq.cli import main


def shifted(seconds):
    """Stands in for the module `datetime` in `rq.utils`, where RQ takes every time. `seconds` is a function."""

    class Shifted(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.datetime.now(tz) + datetime.timedelta(seconds=seconds())

    return SimpleNamespace(**vars(datetime) | {"datetime": Shifted})


if __name__ == "__main__":
    offset = float(sys.argv.pop(1))
    rq.utils.datetime = shifted(lambda: offset)
    main()
