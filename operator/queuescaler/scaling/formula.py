"""replicas = ceil((λ + backlog / time left) / μ)"""

import math


def whole_pods(need: float) -> int:
    """Rounds up, but not for floating-point dust: 2.1 / 0.3 is 7.000000000000001."""
    return math.ceil(round(need, 9))


def pods_to_drain(arrival_rate: float, service_rate: float, backlog: float, time_left: float) -> float:
    return (arrival_rate + backlog / time_left) / service_rate


def pods_at_utilization(arrival_rate: float, service_rate: float, percent: float) -> float:
    return arrival_rate / (service_rate * percent / 100)
