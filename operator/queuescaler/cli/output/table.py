"""A line for each turn of the loop, as `watch` and `run` print them."""

import time

from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report
from queuescaler.scaling.decision import figure
from queuescaler.scaling.report.totals import on_time_percent
from queuescaler.scaling.sample import Unknown

_ROW = "{:<9} {:>9} {:>9} {:>7} {:>8} {:>10} {:>8} {:>8} {:>8}  {}"
HEADER = _ROW.format(
    "TIME", "WAITING", "IN FLIGHT", "OLDEST", "IN/S", "PER POD/S", "WORKERS", "DESIRED", "ON TIME", "REASON"
)


def row(report: Report) -> str:
    queue, decision = report.sample.queue, report.decision
    rates = (
        "?" if rate is None else figure(rate)
        for rate in (decision.estimates.arrival_rate, decision.estimates.service_rate)
    )
    if isinstance(queue, Unknown):
        counts, remark = ("?", "?", "?"), f"{queue.problem}: {queue.message}"
    else:
        age = "-" if queue.longest_wait is None else show(queue.longest_wait)
        counts = (f"{'~' * queue.estimated}{queue.waiting}", str(queue.in_flight), age)
        remark = f"{decision.alarm.trouble}: {decision.alarm.message}" if decision.alarm else decision.reason
        remark += "".join(f"  {each.reason}: {each.message}" for each in queue.remarks)
        if len(queue.shares) > 1:  # repr() keeps escape codes in a name from reaching the terminal
            remark += "  " + ", ".join(
                f"{share.stream!r}: {share.reading.waiting if share.reading else share.problem}"
                for share in queue.shares
            )
    percent = on_time_percent(decision.estimates.last_hour)
    pods, on_time = (report.sample.fleet.ready, decision.replicas), "?" if percent is None else f"{percent:g}%"
    return _ROW.format(time.strftime("%X"), *counts, *rates, *pods, on_time, remark)
