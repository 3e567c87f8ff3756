class BacktestError(Exception):
    """The input can't be backtested. The message says what to do about it."""
