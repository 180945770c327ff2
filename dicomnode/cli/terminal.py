"""Tables and progress bars. Whatever comes from a file is shown as text, never as markup."""

import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import typer

from dicomnode.cli.output import printable

_Item = TypeVar("_Item")
_PATIENCE_S = 0.5
_WIDTH = 100


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. A heading that starts with '>' aligns its column to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for heading in headings:
        right = heading.startswith(">")
        table.add_column(heading.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        table.add_row(*("\n".join(map(printable, cell.split("\n"))) for cell in row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_paragraph(text: str, lead: str = "", *, bold: bool = False) -> None:
    """Print wrapped text that hangs from its lead."""
    import shutil

    width = min(shutil.get_terminal_size((_WIDTH, 0)).columns, _WIDTH)
    lines = textwrap.fill(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    typer.secho(lines, bold=bold or None)


def progress(items: Sequence[_Item], doing: str, /) -> Iterator[_Item]:
    """Yield the items, with a bar on standard error once the work turns out to be long."""
    started = time.monotonic()
    for done, item in enumerate(items):
        if sys.stderr.isatty() and time.monotonic() - started > _PATIENCE_S:
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            yield from track(items[done:], doing, len(items), done, console=console, transient=True)
            return
        yield item
