"""Several queues as one reading."""

from collections.abc import Iterable, Sequence

from queuescaler.scaling.sample import Reading, Share, Upcoming


def total_of(shares: Sequence[Share], epoch: int) -> Reading:
    """Counts are summed, and each age is the oldest. A share with no reading is left out."""
    readings = [share.reading for share in shares if share.reading]
    return Reading(
        waiting=sum(reading.waiting for reading in readings),
        in_flight=sum(reading.in_flight for reading in readings),
        oldest_age=_oldest(reading.oldest_age for reading in readings),
        arrived=sum(reading.arrived for reading in readings),
        completed=sum(reading.completed for reading in readings),
        lost=sum(reading.lost for reading in readings),
        epoch=epoch,
        held=tuple(held for reading in readings for held in reading.held),
        estimated=any(reading.estimated for reading in readings),
        overrun=any(reading.overrun for reading in readings),
        in_order=all(reading.in_order for reading in readings),
        shares=tuple(shares),
        buffered=sum(reading.buffered for reading in readings),
        buffered_age=_oldest(reading.buffered_age for reading in readings),
        upcoming=_upcoming([reading.upcoming for reading in readings if reading.upcoming]),
        remarks=tuple(dict.fromkeys(remark for reading in readings for remark in reading.remarks)),
        begun=readings[0].begun if len(readings) == 1 else None,  # the account goes by each share's
        failed=sum(reading.failed for reading in readings),
        claimed=sum(reading.claimed for reading in readings),
        slots=max((reading.slots for reading in readings), default=0),
        deaf=max((reading.deaf for reading in readings), default=0),
        allowance=readings[0].allowance if len(readings) == 1 else None,
        blind=any(reading.blind for reading in readings),
    )


def _oldest(ages: Iterable[float | None]) -> float | None:
    return max((age for age in ages if age is not None), default=None)


def _upcoming(each_queue: Sequence[Sequence[Upcoming]]) -> tuple[Upcoming, ...]:
    return tuple(sorted(each for queue in each_queue for each in queue))
