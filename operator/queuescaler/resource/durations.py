"""Kubernetes durations, such as 90s and 1m30s, to and from seconds."""

import re

PATTERN = "^([0-9]+([.][0-9]+)?(ms|s|m|h))+$"
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def parse(text: str) -> float:
    if not re.fullmatch(PATTERN, text):
        raise ValueError("must be a duration such as 90s, 1m30s or 2h")
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall("([0-9.]+)(ms|s|m|h)", text))


def show(seconds: float) -> str:
    """The two largest units, as kubectl shows an age."""
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m" if minutes else f"{hours}h"
    if minutes:
        return f"{minutes}m{rest}s" if rest else f"{minutes}m"
    return f"{rest}s"
