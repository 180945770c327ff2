"""Sizes as people type them. A value that could be read in two ways is never guessed."""

import re
import unicodedata
from collections.abc import Iterable

from dicomnode.core.change import MAX_VOLUME_MM3, MIN_VOLUME_MM3
from dicomnode.core.ledger import TOO_SMALL_MM
from dicomnode.read.table_columns import UNITS, Column, Heading, squeezed
from dicomnode.read.table_file import Cell

LONGEST_MM = 2000.0
_TOO_SMALL = {"tstm", "toosmall", "toosmalltomeasure"}
_QUANTITY = re.compile(r"\+?(?P<digits>[\d.,][\d.,' ]*?)(?P<power>e[+-]?\d+)? ?(?P<unit>[a-zμ].*)?")
_NUMBERS = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+", re.ASCII
    )
    for mark, group in (".,", ",.")
}


def decimal_mark(cells: Iterable[Cell], separator: str | None) -> str | None:
    """Return the decimal mark that the cells or the separator show, if they show just one.

    >>> decimal_mark(["1,234", "0,5"], ";"), decimal_mark(["1,234", "800"], ";")
    (',', None)
    """
    shown = set[str]()
    for cell in cells:
        if isinstance(cell, str) and (match := _quantity(cell)):
            readings = readings_of(match["digits"])
            if len(readings) == 1:
                shown.update(readings)
    if len(shown) == 1:
        return shown.pop()
    return "." if separator == "," and not shown else None


def size_of(cell: Cell, heading: Heading, mark: str | None) -> float:
    """Return a size in mm or mm³, or raise `ValueError` with what is wrong and how to mend it."""
    is_volume = heading.column is Column.VOLUME
    if isinstance(cell, int | float):
        number, unit = float(cell), ""
    elif not is_volume and squeezed(str(cell)) in _TOO_SMALL:
        return TOO_SMALL_MM
    else:
        number, unit = _parse(str(cell), mark, is_volume)
    size = float(f"{number * _factor(unit, heading):.15g}")  # 1.1 cm is 11 mm, to the last digit
    most = MAX_VOLUME_MM3 if is_volume else LONGEST_MM
    if size and not MIN_VOLUME_MM3 <= size <= most:
        raise ValueError("is no possible size. Mend it, or leave the cell empty.")
    return size


def has_unit(cell: Cell) -> bool:
    """Tell whether a cell holds a number and then a word."""
    match = _quantity(cell) if isinstance(cell, str) else None
    return bool(match and match["unit"])


def _quantity(text: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return _QUANTITY.fullmatch(plain.lstrip("'")) if len(text) < 40 else None


def readings_of(digits: str) -> dict[str, float]:
    """Return the value under each decimal mark that fits."""
    return {
        mark: float(re.sub(rf"[^\d{mark}]", "", digits).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(digits)
    }


def _parse(text: str, mark: str | None, is_volume: bool) -> tuple[float, str]:
    match = _quantity(text)
    readings = readings_of(match["digits"]) if match else {}
    if not match or not readings:
        raise ValueError("is not a number from 0 up. Write one, or leave the cell empty.")
    small, large = min(readings.values()), max(readings.values())
    # No diameter runs into the thousands, and nobody groups the digits before an exponent.
    if small == large or not is_volume or match["power"]:
        number = small
    elif mark:
        number = readings[mark]
    else:
        raise ValueError(
            f"may be {small:g} or {large:g}. Give --decimal point or --decimal comma, or write "
            "it with no thousands separator."
        )
    return float(f"{number:.20f}{match['power']}") if match["power"] else number, match[
        "unit"
    ] or ""


def _factor(unit: str, heading: Heading) -> float:
    units = UNITS[heading.column]
    if not unit:
        if not heading.unit:
            raise ValueError(f"has no unit. Name it in the heading, as in {heading.column}.")
        return units[heading.unit]
    factor = units.get(unit.replace("^", ""))
    if factor is None:
        raise ValueError("is not a plain number. Write one, or leave the cell empty.")
    if heading.unit and factor != units[heading.unit]:
        raise ValueError(f"is not in {heading.unit}, as its heading says. Convert it.")
    return factor
