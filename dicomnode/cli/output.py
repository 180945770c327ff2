"""Answers go to standard output, and errors to standard error."""

import math
from collections.abc import Mapping
from typing import Annotated, NoReturn

import typer

NOT_EVALUATED = 1
WRONG_USAGE = 2

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(document: Mapping[str, object]) -> None:
    """Print one strict JSON document, in which a number that is not finite is null."""
    import json

    typer.echo(json.dumps(_finite(document), indent=2, allow_nan=False))


def print_error(message: str) -> None:
    """Print an error on one line."""
    typer.echo(f"Error: {printable(message)}", err=True)


def fail(message: str, status: int = NOT_EVALUATED) -> NoReturn:
    """End the command with an error."""
    print_error(message)
    raise typer.Exit(status)


def printable(text: str) -> str:
    r"""Return text on one line, and with nothing in it that a terminal would obey.

    >>> printable("Liver\n\x1b[2J")
    'Liver ?[2J'
    """
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def _finite(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
