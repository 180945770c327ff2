"""Show an assessment in the terminal."""

from collections.abc import Sequence

import typer

from dicomnode.cli.terminal import print_paragraph, print_table
from dicomnode.core import wording
from dicomnode.core.change import Change
from dicomnode.core.verdicts import Status, Trend
from dicomnode.followup.judged import JudgedLesion, JudgedPatient, JudgedVisit


def show_assessments(assessments: Sequence[JudgedPatient]) -> None:
    """Print each patient's visits."""
    assessed = [each for each in assessments if each.visits]
    for assessment in assessed:
        patient = assessment.patient
        issuer = f"({patient.issuer})" if patient.issuer else ""
        print_paragraph(
            f"Patient {patient.id} {issuer} {patient.name.replace('^', ' ')}", bold=True
        )
        for visit in assessment.visits:
            typer.echo()
            _show_visit(visit)
        typer.echo()
    if assessed:
        typer.echo("Automated and not verified. Intervals are 95 %.")


def _show_visit(visit: JudgedVisit) -> None:
    verdict = visit.verdict
    headline = "baseline" if verdict else "no lesion"
    if verdict and (category := verdict.total.category):
        headline = f"{category}, {wording.category(category, borderline=verdict.total.borderline)}"
    print_paragraph(
        f"{visit.date or f'Day {visit.day}'} {visit.course}: {headline}", " ", bold=True
    )
    if verdict:
        print_paragraph(verdict.reason, " ")
        trends = [lesion.verdict.trend for lesion in visit.lesions]
        rows = [_row(lesion) for lesion in visit.lesions]
        if len(rows) > 1 and verdict.total.volume_mm3 is not None:
            trends.append(verdict.total)
            rows.append(["Sum", f"{verdict.total.volume_mm3:,.0f}", ""])
        columns = {
            "From baseline": [_change(trend.from_baseline) for trend in trends],
            "From nadir": [
                _change(t.from_nadir) if t.nadir_visit != t.baseline_visit else "" for t in trends
            ],
            "Doubling": [
                f"{t.doubling_time.days:.1f} days" if t.doubling_time else "" for t in trends
            ],
            "Verdict": [_verdict(trend) for trend in trends],
        }
        shown = {heading: cells for heading, cells in columns.items() if any(cells)}
        print_table(
            ["Lesion", ">Volume mm³", ">Axes mm", *shown],
            ([*row, *cells] for row, *cells in zip(rows, *shown.values(), strict=True)),
        )
    for note in visit.notes:
        print_paragraph(note.text, " Note: ")


def _row(lesion: JudgedLesion) -> list[str]:
    status = lesion.verdict.status
    name = (
        lesion.name if status in (Status.BASELINE, Status.MATCHED) else f"{lesion.name} [{status}]"
    )
    size = lesion.size
    if size is None:
        return [name, "", ""]
    axes = " x ".join(f"{mm:.1f}" for mm in (size.long_axis_mm, size.short_axis_mm) if mm)
    volume = "" if size.volume_mm3 is None else f"{size.volume_mm3:,.0f}"
    return [name, f"{volume}{'?' if size.uncertain else ''}", axes]


def _change(change: Change | None) -> str:
    if change is None:
        return ""
    percent, p = wording.percent_change(change.ratio), wording.p_value(change.p)
    return f"{percent}, {p}\n{wording.interval(change)}"


def _verdict(trend: Trend) -> str:
    return f"{trend.category or ''}{' borderline' if trend.borderline else ''}"
