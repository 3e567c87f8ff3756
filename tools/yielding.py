"""Runs a command at a low priority, in a process group of its own. Usage: python -m tools.yielding NICENESS COMMAND...

Linux shares the cores out among sessions first. So under `nice` alone, the command would take as much as the cluster.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path


def main(niceness: str, *command: str) -> None:
    os.setsid()
    with suppress(OSError):  # where sessions have no share of their own
        Path("/proc/self/autogroup").write_text(niceness)
    os.nice(int(niceness))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
