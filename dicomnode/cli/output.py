"""Answers go to standard output, and errors to standard error."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

NOT_EVALUATED = 1
WRONG_USAGE = 2

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(document: Mapping[str, object]) -> None:
    """Print one strict JSON document, in which a number that is not finite is null.

    A value that is an iterator is printed as an array, an item a line, and is never held whole.
    """
    typer.echo("{", nl=False)
    for place, (key, value) in enumerate(document.items()):
        typer.echo(f"{',' if place else ''}\n  {_encoded(key)}: ", nl=False)
        if isinstance(value, Iterator):
            typer.echo("[", nl=False)
            for count, item in enumerate(value):
                typer.echo(f"{',' if count else ''}\n    {_encoded(item)}", nl=False)
            typer.echo("\n  ]", nl=False)
        else:
            typer.echo(_encoded(value, indent=2).replace("\n", "\n  "), nl=False)
    typer.echo("\n}")


def print_error(message: str) -> None:
    """Print an error on one line."""
    typer.echo(f"Error: {printable(message)}", err=True)


def fail(message: str, status: int = NOT_EVALUATED) -> NoReturn:
    """End the command with an error."""
    print_error(message)
    raise typer.Exit(status)


def overwritten(out: Path, inputs: Iterable[Path | None]) -> Path | None:
    """Return the input, under whatever name, that writing to `out` would destroy."""
    for path in filter(None, inputs):
        with suppress(OSError):
            if out.samefile(path):
                return path
    return None


def printable(text: str) -> str:
    r"""Return text on one line, and with nothing in it that a terminal would obey.

    >>> printable("Liver\n\x1b[2J")
    'Liver ?[2J'
    """
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def _encoded(value: object, indent: int | None = None) -> str:
    """Only without an indent does `json` use its encoder in C."""
    import json

    try:
        return json.dumps(value, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
