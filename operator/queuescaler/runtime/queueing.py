"""What a fixed number of workers means for a queue. `queuescaler plan` and `explain` use it; the decision does not."""


def seconds_to_drain(backlog: float, arrival_rate: float, capacity: float) -> float | None:
    """None if it never ends."""
    spare = round(capacity - arrival_rate, 9)
    return 0 if not backlog else backlog / spare if spare > 0 else None


def slowdown(workers: int, utilization: float) -> float:
    """Mean time in the system over the time of the work itself, for random arrivals and job lengths (M/M/c)."""
    load, blocked = workers * utilization, 1.0
    for count in range(1, workers + 1):  # Erlang B, by its recurrence
        blocked = load * blocked / (count + load * blocked)
    chance_of_waiting = blocked / (1 - utilization * (1 - blocked))
    return 1 + chance_of_waiting / (workers - load)
