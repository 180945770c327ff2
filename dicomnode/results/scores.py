"""A model's scores as CSV and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, fields

from dicomnode.followup.radiomics.scores import ScoredRow
from dicomnode.radiomics.models.model import RESEARCH_USE, Model


def scores_csv(model: Model, rows: Sequence[ScoredRow]) -> bytes:
    """Return the scores as a file that a spreadsheet opens safely."""
    from dicomnode.results.spreadsheet import csv_of  # slow to load

    headings = [*(field.name for field in fields(ScoredRow)), "model", "outcome", "use"]
    return csv_of(
        headings, ([*astuple(row), model.name, model.outcome, RESEARCH_USE] for row in rows)
    )


def scores_document(model: Model, rows: Sequence[ScoredRow]) -> dict[str, object]:
    """Return the scores, with what the model predicts."""
    about = {"model": model.name, "outcome": model.outcome, "cutoff": model.cutoff}
    return {**about, "use": RESEARCH_USE, "scores": map(asdict, rows)}
