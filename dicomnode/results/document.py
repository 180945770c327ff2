"""An assessment as the JSON document that docs/command-line.md describes."""

from collections.abc import Iterable, Sequence

from dicomnode.core.change import Change
from dicomnode.core.notes import Note
from dicomnode.core.verdicts import Trend
from dicomnode.followup.assessment import Assessment, Lesion, Visit
from dicomnode.imaging.measures import Measures

Document = dict[str, object]

STATUS = "automated, not verified"


def assessments_document(assessments: Sequence[Assessment]) -> Document:
    """Return the patients who were assessed, and those who are held."""
    return {
        "status": STATUS,
        "patients": [
            {**_who(each), "visits": [_visit(visit) for visit in each.visits]}
            for each in assessments
            if each.visits
        ],
        "held": [{**_who(each), "reason": each.held} for each in assessments if each.held],
    }


def measures_document(measures: Measures | None) -> Document:
    """Return an outline's sizes, which are all null where it was not measured."""
    names = ("volume_mm3", "effective_diameter_mm", "long_axis_mm", "short_axis_mm", "centroid_mm")
    return {name: getattr(measures, name, None) for name in names}


def notes_document(notes: Iterable[Note]) -> list[Document]:
    """Return notes, each once."""
    return [{"code": note.code, "text": note.text} for note in dict.fromkeys(notes)]


def _who(assessment: Assessment) -> Document:
    patient = assessment.patient
    return {
        "patient_id": patient.id,
        "issuer": patient.issuer or None,
        "patient_name": patient.name,
    }


def _visit(visit: Visit) -> Document:
    total = visit.verdict.total if visit.verdict else Trend(None)
    return {
        "date": visit.date.isoformat(),
        "course": visit.course,
        "study_uid": visit.study.uid,
        "profile": visit.profile.name,
        "volumetric_response": total.category,
        "borderline": total.borderline,
        "reason": visit.verdict.reason if visit.verdict else None,
        "recist_target_response": None,
        "mixed_response": None,
        "sum": {"volume_mm3": total.volume_mm3, **_trend(total)},
        "notes": notes_document(visit.notes),
        "lesions": [_lesion(lesion) for lesion in visit.lesions],
    }


def _lesion(lesion: Lesion) -> Document:
    trend, outline = lesion.verdict.trend, lesion.outline
    return {
        "tracking_uid": lesion.tracking_uid,
        "name": lesion.name,
        "status": lesion.verdict.status,
        "is_node": lesion.is_node,
        "site": lesion.site.meaning if lesion.site else None,
        **measures_document(outline.measures if outline else None),
        "uncertain": bool(outline and outline.uncertain),
        "category": trend.category,
        "borderline": trend.borderline,
        **_trend(trend),
    }


def _trend(trend: Trend) -> Document:
    doubling = trend.doubling_time
    return {
        "doubling_time_days": doubling.days if doubling else None,
        "doubling_time_ci": [doubling.low_days, doubling.high_days] if doubling else None,
        "from_baseline": _change(trend.from_baseline),
        "from_previous": _change(trend.from_previous),
        "from_nadir": _change(trend.from_nadir),
        "nadir_p": trend.nadir_p,
    }


def _change(change: Change | None) -> Document | None:
    if change is None:
        return None
    return {
        "ratio": change.ratio,
        "ci": [change.low, change.high],
        "p": change.p,
        "cv": change.model.cv,
        "sd_mm3": change.model.sd_mm3,
    }
