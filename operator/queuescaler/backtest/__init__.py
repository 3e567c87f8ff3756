"""Plays past traffic against simulated pods.

Each of the `sources` gives a `History`, and `workers` says what the pods are like. `compare` plays it against each way
of sizing the fleet, which makes the `runs`, and `report` prints the result.
"""


class BacktestError(Exception):
    """The input can't be backtested. The message says what to do about it."""
