"""Shares the realtime tests among xdist's workers, so that all end at about the same time.

xdist hands out runs of neighbours whatever their length, so one worker would get the longest tests, one after another.
"""

import pytest

USUAL_SECONDS = 45


def seconds_of(item):
    marker = item.get_closest_marker("realtime")
    return marker.kwargs.get("seconds", USUAL_SECONDS) if marker else 1


def share_out(items, workers):
    """Longest first, each to the worker that has the least so far. `--dist loadgroup` keeps to that."""
    planned = [0] * workers
    items.sort(key=seconds_of, reverse=True)
    for item in items:
        lane = planned.index(min(planned))
        planned[lane] += seconds_of(item)
        item.add_marker(pytest.mark.xdist_group(f"lane-{lane}"))
