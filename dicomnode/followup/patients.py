"""From measured outline objects to each patient's assessment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.profile import Profile
from dicomnode.followup.assessment import Assessment, Failure, Visit
from dicomnode.followup.course import Attendance, assess_course
from dicomnode.followup.measured import MeasuredObject
from dicomnode.followup.reconcile import reconcile
from dicomnode.followup.scan import Scan
from dicomnode.read.errors import MOST_LESIONS
from dicomnode.read.header import Patient

VISIT_DAYS = 3
"""Studies within this many days of the first are one visit."""


def assess_patients(
    objects: Iterable[MeasuredObject], profile: Profile, local_issuer: str = ""
) -> list[Assessment]:
    """Assess every patient. The key is Patient ID with its issuer, which defaults to the local."""
    by_patient = defaultdict(list)
    for each in objects:
        by_patient[each.patient.id, each.patient.issuer or local_issuer].append(each)
    return [_assess(by_patient[key], profile) for key in sorted(by_patient)]


def _assess(objects: Sequence[MeasuredObject], profile: Profile) -> Assessment:
    objects = sorted(objects, key=lambda o: (o.scan is not None, str(o.study.date), o.header.uid))
    patient = objects[-1].patient
    failures = [Failure(o.header.path, o.study, o.failure) for o in objects if o.failure]
    usable = [each for each in objects if not each.failure]
    if held := _identity_conflict({identity for each in usable for identity in each.identities}):
        return Assessment(patient, failures=tuple(failures), held=held)
    visits = list[Visit]()
    for modality in sorted({each.scan.modality for each in usable if each.scan}):
        attendances = []
        for group in _by_visit([o for o in usable if o.scan and o.scan.modality == modality]):
            if attendance := _attendance(group):
                attendances.append(attendance)
            else:
                reason = f"The visit is past the limit of {MOST_LESIONS:,} lesions."
                failures += (Failure(each.header.path, each.study, reason) for each in group)
        visits += assess_course(modality, attendances, profile)
    visits.sort(key=lambda visit: (visit.date, visit.course))
    return Assessment(patient, tuple(_with_failures(v, failures) for v in visits), tuple(failures))


def _identity_conflict(identities: set[Patient]) -> str | None:
    if any(not each.id for each in identities):
        return "The images have no Patient ID, so the patient cannot be told for sure."
    for what, values in (
        ("birth dates", {each.birth_date for each in identities}),
        ("sexes", {each.sex for each in identities}),
    ):
        if len(values - {""}) > 1:
            return f"One Patient ID has different {what}, so it may be that of two people."
    return None


def _by_visit(objects: Sequence[MeasuredObject]) -> list[list[MeasuredObject]]:
    """Group objects that are in date order."""
    groups, first_day = list[list[MeasuredObject]](), 0
    for each in objects:
        day = each.scan.date.toordinal() if each.scan else first_day
        if not groups or day - first_day > VISIT_DAYS:
            groups.append([])
            first_day = day
        groups[-1].append(each)
    return groups


def _attendance(objects: list[MeasuredObject]) -> Attendance | None:
    """Return None for a visit with too many lesions, even if each were outlined five times."""
    if sum(len(each.findings) for each in objects) > 5 * MOST_LESIONS:
        return None
    outlined = reconcile(objects)
    if len(outlined.sightings) > MOST_LESIONS:
        return None
    scans = {s.scan for s in outlined.sightings} or {each.scan for each in objects if each.scan}

    def in_order(scan: Scan) -> tuple[object, ...]:
        return scan.date, scan.study.uid, scan.key

    whole = all(each.whole for each in objects)
    return Attendance(tuple(sorted(scans, key=in_order)), outlined, whole)


def _with_failures(visit: Visit, failures: Sequence[Failure]) -> Visit:
    """Tell the reader of a visit about the outlines of its studies that are not in it."""
    studies = {scan.study.uid for scan in visit.scans}
    reasons = sorted({each.reason for each in failures if each.study.uid in studies})
    if not reasons:
        return visit
    lead = "Could not evaluate other outlines of this study, so lesions may be missing."
    notes = (Note(NoteCode.NOT_EVALUATED, f"{lead} {reason}") for reason in reasons)
    return replace(visit, notes=(*notes, *visit.notes), whole=False)
