"""Find the header of a table whose columns the user or a model names. The file may be gzipped."""

import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from dicomnode.read.table import UNSEEN
from dicomnode.read.table_columns import squeezed
from dicomnode.read.table_file import Cell, Sheet, TableError, sheets_of
from dicomnode.read.table_header import MOST_TITLE_ROWS


def find_named_header(
    path: Path, needed: Sequence[str], sheet_name: str | None
) -> tuple[Sheet, list[Cell]]:
    """Return the first line that has all these headings. Its sheet goes on with the next line."""
    sheets = sheets_of(path)
    if sheet_name is not None:
        sheets = [each for each in sheets if each.name.casefold() == sheet_name.casefold()]
        if not sheets:
            raise TableError(f"The file has no sheet {sheet_name!r}.")
    found, faults = list[tuple[Sheet, list[Cell]]](), list[TableError]()
    nearest: tuple[list[str], list[str]] = list(needed), []
    for sheet in sheets:
        try:
            for _, cells in islice(sheet.lines, MOST_TITLE_ROWS):
                headings = [text for text in map(text_of, cells) if text]
                lacking = [name for name in needed if not places_of(headings, name)]
                if not lacking and (needed or len(headings) > 1):
                    found.append((sheet, cells))
                    break
                if (len(lacking), -len(headings)) < (len(nearest[0]), -len(nearest[1])):
                    nearest = lacking, headings
        except TableError as fault:
            faults.append(fault)
    # Text that is split at the wrong separator may well fail. A worksheet may not.
    if faults and (sheets[0].separator is None or not (found or len(nearest[1]) > 1)):
        raise faults[0]
    if not found:
        raise TableError(lack_of(*nearest))
    if len(found) > 1 and sheets[0].separator is None:
        names = ", ".join(repr(sheet.name) for sheet, _ in found)
        raise TableError(f"Several sheets hold a table: {names}. Choose one with --sheet NAME.")
    return found[0]


def places_of(headings: Sequence[str], name: str) -> list[int]:
    """Return the columns with this very heading, or else with its letters and digits."""
    if headings.count(name) == 1:
        return [headings.index(name)]
    key = squeezed(name)
    return [at for at, each in enumerate(headings) if key and squeezed(each) == key]


def lack_of(names: Sequence[str], headings: Sequence[str]) -> str:
    """Say that columns are missing, and which ones are there."""
    if not headings:
        return "There is no table in the file."
    shown = [repr(each[:40]) for each in headings]
    some = shown if len(shown) <= 8 else [*shown[:4], "…", *shown[-4:]]
    return f"There is no column {', '.join(map(repr, names))}. The headings are {', '.join(some)}."


def text_of(cell: Cell) -> str:
    """Return a cell as it reads."""
    text = f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
    return " ".join(unicodedata.normalize("NFC", text.translate(UNSEEN)).split())
