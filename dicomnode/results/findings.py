"""What a report says, in numbers, codes and words. It is made without reading any file.

Numbers are rounded here, once, so that two reports say the same thing if their values are equal.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from dicomnode.core import wording
from dicomnode.core.change import ALPHA, Category, Change
from dicomnode.core.notes import Note
from dicomnode.core.verdicts import Status, Trend
from dicomnode.followup.assessment import Lesion, Report, Visit
from dicomnode.results import values
from sr_templates import codes
from sr_templates.codes import ChangeCodes, Code
from sr_templates.content import Evaluation, LesionGroup, MeasurementReport, Number

DISCLAIMER = "Automated result, not verified by a person."
_LABEL_NAME_LENGTH = 18
_LESION_CHANGES = (codes.FROM_BASELINE, codes.FROM_PREVIOUS, codes.FROM_NADIR)
_SUM_CHANGES = (codes.SUM_FROM_BASELINE, codes.SUM_FROM_PREVIOUS, codes.SUM_FROM_NADIR)


def findings(report: Report, *, bookkeeping: bool = True) -> MeasurementReport:
    """Return the report's content, with a group per lesion that is not yet placed on the images."""
    visit = report.visit
    causes = [_words(codes.FAILURE_CAUSE, problem) for problem in report.problems]
    if visit is None:
        conclusion = " ".join(["Could not evaluate.", *report.problems, DISCLAIMER])
        evaluations = (
            _words(codes.CONCLUSION, conclusion),
            Evaluation(codes.RESPONSE, codes.RESPONSES[Category.NE]),
            *causes,
            Evaluation(codes.ERROR_MODEL, "None was applied, as nothing was measured."),
        )
        return MeasurementReport(codes.IMAGING_PROCEDURE, (), (), evaluations)
    total = visit.verdict.total if visit.verdict else Trend(None)
    notes = [note for note in visit.notes if bookkeeping or not note.code.is_bookkeeping]
    return MeasurementReport(
        codes.PROCEDURES.get(visit.scans[-1].modality, codes.IMAGING_PROCEDURE),
        tuple(_group(lesion, len(visit.dates) - 1) for lesion in visit.lesions),
        (
            *_number(codes.SUM_OF_VOLUMES, total.volume_mm3, codes.MM3),
            *_trend_numbers(total, _SUM_CHANGES),
        ),
        (
            _words(codes.CONCLUSION, _conclusion(visit)),
            *_response(total),
            *causes,
            _words(codes.ERROR_MODEL, _error_model(visit, total)),
            _words(codes.COMMENT, _dates(visit, total)),
            *_comments(notes),
        ),
    )


def tracking(lesion: Lesion) -> tuple[str, str]:
    """Return the tracking ID and UID, which the SR and the SEG must give alike."""
    return values.text(lesion.name) or f"Lesion {lesion.number}", values.uid(lesion.tracking_uid)


def finding(lesion: Lesion) -> Code:
    """Return what kind of thing the lesion is."""
    return codes.LYMPH_NODE if lesion.is_node else codes.LESION


def _group(lesion: Lesion, visit_number: int) -> LesionGroup:
    trend = lesion.verdict.trend
    evaluations = [
        Evaluation(codes.LESION_STATUS, codes.LESION_STATUSES[lesion.verdict.status]),
        *_response(trend),
    ]
    if lesion.outline and lesion.outline.uncertain:
        evaluations.append(Evaluation(codes.CAVEAT, codes.UNCERTAIN_SIZE))
    if models := _models(trend):
        evaluations.append(Evaluation(codes.ERROR_MODEL, models))
    return LesionGroup(
        *tracking(lesion),
        finding(lesion),
        values.code(lesion.site),
        time_point=f"Follow-up {visit_number}" if visit_number else "Baseline",
        time_point_type=None if visit_number else codes.BASELINE,
        region=(),
        numbers=(*_sizes(lesion), *_trend_numbers(trend, _LESION_CHANGES)),
        evaluations=(*evaluations, Evaluation(codes.COMMENT, _label(lesion))),
    )


def _sizes(lesion: Lesion) -> Iterator[Number]:
    if lesion.outline is None:
        # OHIF labels a group that has no segment by its numbers alone.
        yield Number(codes.OUTLINES_FOUND, 0.0, codes.OUTLINES)
        return
    measures = lesion.outline.measures
    if measures.axes:
        yield from _number(codes.LONG_AXIS, measures.long_axis_mm, codes.MM)
        yield from _number(codes.SHORT_AXIS, measures.short_axis_mm, codes.MM)
    yield from _number(codes.VOLUME, measures.volume_mm3, codes.MM3)
    yield from _number(codes.EFFECTIVE_DIAMETER, measures.effective_diameter_mm, codes.MM)


def _trend_numbers(trend: Trend, names: Sequence[ChangeCodes]) -> Iterator[Number]:
    for name, change in zip(names, _changes(trend), strict=True):
        if change:
            ratios = {name.percent: change.ratio, name.low: change.low, name.high: change.high}
            for code, ratio in ratios.items():
                if ratio is not None:
                    yield from _number(code, 100 * (ratio - 1), codes.PERCENT)
            yield _p_value(name.p, change.p)
            yield from _number(name.earlier_volume, change.earlier_mm3, codes.MM3)
    if trend.nadir_p is not None:
        yield _p_value(codes.NADIR_P, trend.nadir_p)
    if time := trend.doubling_time:
        yield from _number(codes.DOUBLING_TIME, time.days, codes.DAYS)
        yield from _number(codes.DOUBLING_TIME_LOW, time.low_days, codes.DAYS)
        yield from _number(codes.DOUBLING_TIME_HIGH, time.high_days, codes.DAYS)


def _number(name: Code, value: float | None, unit: Code) -> Iterator[Number]:
    """Give nothing for an unknown or unbounded value: readers take an empty number for zero."""
    if value is not None and math.isfinite(value):
        yield Number(name, round(float(value), 2) + 0.0, unit)


def _p_value(name: Code, p: float) -> Number:
    rounded = float(f"{p:.4g}") if p > 1e-300 else 0.0
    crosses = (rounded < ALPHA) != (p < ALPHA)
    return Number(name, float(p) if crosses else rounded, codes.NO_UNITS)


def _response(trend: Trend) -> Iterator[Evaluation]:
    if trend.category:
        yield Evaluation(codes.RESPONSE, codes.RESPONSES[trend.category])
    if trend.borderline:
        yield Evaluation(codes.CAVEAT, codes.BORDERLINE)


def _label(lesion: Lesion) -> str:
    """Return the line that a viewer shows on the image, such as 'Liver: PD +148 % (auto)'."""
    name, _ = tracking(lesion)
    if len(name) > _LABEL_NAME_LENGTH:
        # Names often differ only in a number at the end.
        name = f"{name[: _LABEL_NAME_LENGTH - 6]}…{name[-5:]}"
    status, trend = lesion.verdict.status, lesion.verdict.trend
    verdict = status.replace("-", " ")
    if lesion.outline and lesion.outline.uncertain:
        verdict = "new, size uncertain" if status is Status.NEW else "size uncertain"
    elif trend.category and status not in (Status.NEW, Status.ABSENT, Status.NOT_ASSESSED):
        verdict = f"borderline {trend.category}" if trend.borderline else trend.category
        change = trend.from_nadir if trend.category is Category.PD else trend.from_baseline
        # A number that did not decide the category would seem to contradict it.
        if change and change.category is trend.category:
            verdict += f" {wording.percent_change(change.ratio)}"
    return f"{name}: {verdict} (auto)"


def _conclusion(visit: Visit) -> str:
    if visit.verdict is None:
        return f"No lesion was outlined at this visit, so nothing was measured. {DISCLAIMER}"
    total = visit.verdict.total
    sentences = [visit.verdict.reason]
    if total.category:
        response = wording.category(total.category, borderline=total.borderline)
        sentences.insert(0, f"Volumetric response: {response}.")
    if total.from_baseline:
        sentences.append(f"Change from baseline: {wording.change(total.from_baseline)}.")
    if total.from_nadir and total.nadir_visit != total.baseline_visit:
        sentences.append(f"Change from nadir: {wording.change(total.from_nadir)}.")
    if total.doubling_time:
        sentences.append(f"Doubling time: {wording.doubling_time(total.doubling_time)}.")
    return " ".join([*sentences, DISCLAIMER])


def _error_model(visit: Visit, total: Trend) -> str:
    name = f"Geary-Hinkley at 95 % confidence, profile {visit.profile.name}"
    if models := _models(total):
        return f"{name}. Error of the sum: {models}."
    return f"{name}. Error of one lesion: {wording.error_model(visit.profile.model)}."


def _models(trend: Trend) -> str:
    """Name the model of the trend's comparisons, or that of each where they differ."""
    origins = zip(("baseline", "previous", "nadir"), _changes(trend), strict=True)
    used = {origin: wording.error_model(change.model) for origin, change in origins if change}
    if len(set(used.values())) == 1:
        return used.popitem()[1]
    return "; ".join(f"from {origin}, {model}" for origin, model in used.items())


def _changes(trend: Trend) -> tuple[Change | None, ...]:
    return trend.from_baseline, trend.from_previous, trend.from_nadir


def _dates(visit: Visit, total: Trend) -> str:
    if len(visit.dates) == 1:
        return f"This visit, {visit.date}, is the baseline."
    previous = -2 if total.previous_visit is None else total.previous_visit
    visits = {"baseline": 0, "previous": previous, "nadir": total.nadir_visit}
    earlier = [f"{name} {visit.dates[at]}" for name, at in visits.items() if at is not None]
    return f"This visit {visit.date}; {'; '.join(earlier)}."


def _comments(notes: Iterable[Note]) -> Iterator[Evaluation]:
    return (_words(codes.COMMENT, note.text) for note in notes)


def _words(name: Code, text: str) -> Evaluation:
    return Evaluation(name, values.text(text))
