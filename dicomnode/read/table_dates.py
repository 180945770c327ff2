"""Dates as people type them. A date that could be read in two ways is never guessed."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress

from dicomnode.read.table_file import Cell

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(
    r"(?:t|,? +)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-][\d:]+)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_YEARS = range(1900, 2200)
_PIVOT = 69  # POSIX: the year 68 is 2068, and 69 is 1969


def date_order(cells: Iterable[Cell]) -> str | None:
    """Return the one order of day, month and year that fits all dates whose order can vary.

    >>> date_order(["01/02/2024", "25/03/2024"]), date_order(["01/02/2024", "2024-03-25"])
    ('dmy', None)
    """
    fitting, dotted = set(_ORDERS), True
    for cell in cells:
        if isinstance(cell, str) and (readings := _readings(cell)) and "" not in readings:
            fitting &= readings.keys()
            dotted = dotted and bool(re.match(r"\d+\. ?\d+\.", cell))
    if dotted and "dmy" in fitting:
        return "dmy"  # where dates are written with dots, the day comes first
    return fitting.pop() if len(fitting) == 1 else None


def date_of(cell: Cell, order: str | None) -> datetime.date:
    """Return a date, or raise `ValueError` with what is wrong and how to mend it.

    >>> date_of("5th Jan 2024", None) == date_of("1/5/24", "mdy") == date_of(20240105, None)
    True
    """
    readings = {"": cell} if isinstance(cell, datetime.date) else _readings(str(cell))
    readings = {key: date for key, date in readings.items() if date.year in _YEARS}
    if not readings:
        raise ValueError(
            "is not a whole date. Write it as 2024-01-31, or format the cell as a date. Numbers of "
            "days belong in a column headed day."
        )
    if order in readings:
        return readings[order]
    first, *others = sorted(set(readings.values()))
    if others:
        options = " or ".join(f"--date-order {each}" for each in readings)
        raise ValueError(
            f"is ambiguous: it may be {first} or {others[0]}. Give {options}, or write dates as "
            "2024-01-31."
        )
    if order and "" not in readings:
        raise ValueError(f"is no date in the order {order}. Write it as 2024-01-31.")
    return first


def _readings(text: str) -> dict[str, datetime.date]:
    """Return the date under each order that fits; under "" where the spelling fixes the order."""
    if len(text) > 60:
        return {}
    plain = _ORDINAL.sub("", _WEEKDAY.sub("", _TIME.sub("", text.casefold())))
    if compact := re.fullmatch(r"'?(\d{4})(\d\d)(\d\d)", plain):
        parts = list(compact.groups())
    else:
        parts = re.findall(r"\d+|[a-z]+", plain)
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdecimal():
        orders = {"": "ymd"}
    elif not (parts[0] + parts[1]).isdecimal():
        orders = {"": "dmy" if parts[0].isdecimal() else "mdy"}
    else:
        orders = {each: each for each in _ORDERS}
    readings = {}
    for key, order in orders.items():
        day, month, year = (parts[order.index(each)] for each in "dmy")
        if len(day) <= 2:
            with suppress(ValueError, OverflowError):
                readings[key] = datetime.date(_year(year), _month(month), int(day))
    return readings


def _year(text: str) -> int:
    if len(text) == 2:
        return int(text) + (1900 if int(text) >= _PIVOT else 2000)
    return int(text) if len(text) == 4 else 0


def _month(text: str) -> int:
    named = (n for n, name in enumerate(_MONTHS, 1) if len(text) >= 3 and name.startswith(text))
    return next(named, None) or int(text)
