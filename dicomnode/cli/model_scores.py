"""Score the rows of a table, and show them."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

import typer

from dicomnode.cli.model_tables import settings_by_row
from dicomnode.cli.output import printable
from dicomnode.cli.terminal import print_paragraph, print_table
from dicomnode.radiomics.models.model import RESEARCH_USE, Model, Score
from dicomnode.read.feature_table import read_feature_table
from dicomnode.read.table import Spelling
from dicomnode.read.table_columns import Column

_MOST_SHOWN = 200
_CALLS = {True: "positive", False: "negative", None: ""}


@dataclass(frozen=True, slots=True)
class ScoredRow:
    """`note` is why there is no probability, or else the caveats of the one that there is."""

    line: int
    patient: str
    date: str
    lesion: str
    probability: float | None
    positive: bool | None
    note: str


def scored_rows(
    model: Model, path: Path, patient: str | None, spelling: Spelling
) -> list[ScoredRow]:
    """Return each row's score, or raise `TableError`."""
    table = read_feature_table(path, model.features, spelling)
    keys = patient or table.patient_heading, *map(table.heading_for, (Column.DATE, Column.LESION))
    patients, dates, lesions = (
        table.texts(key) if key else [""] * len(table.lines) for key in keys
    )
    values, settings = table.numbers(model.features).tolist(), settings_by_row(table)
    rows = []
    for at, (line, _) in enumerate(table.lines):
        where = line, patients[at], dates[at], lesions[at]
        score = model.score(dict(zip(model.features, values[at], strict=True)), settings[at])
        if isinstance(score, Score):
            rows.append(
                ScoredRow(*where, score.probability, score.positive, " ".join(score.caveats))
            )
        else:
            rows.append(ScoredRow(*where, None, None, f"Not computable. {score.reason}"))
    return rows


def csv_of(model: Model, rows: Sequence[ScoredRow]) -> bytes:
    """Return the scores as a file that a spreadsheet opens safely."""
    from dicomnode.results.spreadsheet import csv_of

    headings = [*(field.name for field in fields(ScoredRow)), "model", "outcome", "use"]
    return csv_of(
        headings, ([*astuple(row), model.name, model.outcome, RESEARCH_USE] for row in rows)
    )


def document(model: Model, rows: Sequence[ScoredRow]) -> dict[str, object]:
    """Return what --json prints."""
    about = {"model": model.name, "outcome": model.outcome, "cutoff": model.cutoff}
    return {**about, "use": RESEARCH_USE, "scores": map(asdict, rows)}


def show(model: Model, rows: Sequence[ScoredRow], written: Path | None) -> None:
    """Print the scores, or only their count where they were written to a file."""
    print_paragraph(f"{model.name}: probability of {model.outcome}. {RESEARCH_USE}.", bold=True)
    shared = rows[0].note if len({row.note for row in rows}) == 1 else ""
    if not written:
        cells = (
            (
                *map(str, (row.line, row.patient, row.date, row.lesion)),
                "" if row.probability is None else f"{row.probability:.3f}",
                _CALLS[row.positive],
                "" if shared else row.note,
            )
            for row in rows[:_MOST_SHOWN]
        )
        print_table((">Line", "Patient", "Date", "Lesion", ">Probability", "Call", "Note"), cells)
        if len(rows) > _MOST_SHOWN:
            typer.echo(f"These are the first {_MOST_SHOWN}. --out or --json gives all.")
    scored = sum(row.probability is not None for row in rows)
    print_paragraph(f"{scored:,} of {len(rows):,} rows were scored. {shared if scored else ''}")
    if written:
        typer.echo(f"Wrote {printable(str(written))}.")
