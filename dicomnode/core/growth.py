"""Exponential growth between two visits."""

import math
from dataclasses import dataclass

from dicomnode.core.change import Category, Change, ChangeError

MAX_DAYS = 100_000


@dataclass(frozen=True, slots=True)
class DoublingTime:
    """The days a volume takes to double, with its 95 % interval. None means unbounded."""

    days: float
    low_days: float
    high_days: float | None


def doubling_time(change: Change, days: float) -> DoublingTime | None:
    """Return the doubling time of a change that took so many days.

    There is none unless the growth is beyond measurement error, and two scans on one day have no
    rate. Where the ratio has no upper limit, the interval starts at zero days.

    >>> from dicomnode.core.change import ErrorModel, compare
    >>> doubling_time(compare(1000, 4000, ErrorModel()), 90).days
    45.0
    """
    if not 0 <= days <= MAX_DAYS:
        raise ChangeError(
            f"The time between the scans is {days:g} days, but must be from 0 to {MAX_DAYS}."
        )
    if change.category is not Category.PD or days == 0:
        return None
    fastest = 0.0 if change.high is None else days / math.log2(change.high)
    return DoublingTime(days / math.log2(change.ratio), fastest, days / math.log2(change.low))
