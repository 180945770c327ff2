"""The features of one case in files: a patient's DICOM, or an image with a mask."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dicomnode.core.profile import Profile
from dicomnode.followup.folders import assess_paths
from dicomnode.followup.radiomics.features import OWN, Features, attempt
from dicomnode.followup.radiomics.masks import features_by_label
from dicomnode.followup.radiomics.plan import Plan
from dicomnode.followup.radiomics.visits import Extractor
from dicomnode.followup.reports import reports_of
from dicomnode.read.case_list import Case
from dicomnode.read.image_file import is_image_file


@dataclass(frozen=True, slots=True)
class Row:
    """A lesion or, where it has no features, whatever could not be evaluated."""

    patient: str
    date: str
    lesion: str
    features: Features
    carried: dict[str, object] = field(default_factory=dict)


def rows_of(case: Case, profile: Profile, plan: Plan) -> list[Row]:
    """Return a row for each lesion. Bad input gives a row that says why, and does not raise."""
    rows = list[Row]()

    def work() -> Features:
        if case.problem:
            return Features.lacking(OWN, case.problem)
        if absent := [path for path in case.paths if not path.exists()]:
            return Features.lacking(OWN, f"There is no file {absent[0]}.")
        has_mask_file = case.mask and is_image_file(case.mask)
        rows.extend(_of_masks(case, plan) if has_mask_file else _of_dicom(case, profile, plan))
        return Features() if rows else Features.lacking(OWN, "No lesion is outlined.")

    ending = attempt(OWN, work)
    return [*rows, failed(case, ending)] if ending.problems else rows


def failed(case: Case, why: Features) -> Row:
    """Return the row of a case that gave no features."""
    return Row(case.patient, case.date, case.lesion, why, case.carried)


def _of_masks(case: Case, plan: Plan) -> Iterator[Row]:
    found = features_by_label(case, plan)
    for label, features in found.items():
        lesion = f"{case.lesion} {label}".strip() if len(found) > 1 else case.lesion or str(label)
        yield Row(case.patient, case.date, lesion, features.scored(plan), case.carried)


def _of_dicom(case: Case, profile: Profile, plan: Plan) -> Iterator[Row]:
    """Only outlines that were given count: none is carried over to a later scan."""
    if any(map(is_image_file, case.paths)):
        yield failed(case, Features.lacking(OWN, "A SEG or an RTSTRUCT needs its DICOM images."))
        return
    assessed = assess_paths(case.paths, profile, propagate=False)
    extractor, rows = Extractor(assessed.contents.catalogue, assessed.objects), list[Row]()

    def add(patient: str, date: object, lesion: str, features: Features) -> None:
        rows.append(Row(case.patient or patient, str(date or ""), lesion, features, case.carried))

    def fail(patient: str, date: object, file: Path | None, why: str) -> None:
        add(patient, date, "", Features.lacking(OWN, f"{file}: {why}" if file else why))

    for each in assessed.assessments:
        if each.held:
            fail(each.patient.id, None, None, each.held)
        for report in reports_of(each):
            for lesion, features, _ in extractor.describe(report, plan):
                if case.lesion in ("", lesion.name):
                    add(each.patient.id, lesion.scan.date, lesion.name, features)
        for failure in each.failures:
            fail(each.patient.id, failure.study.date, failure.path, failure.reason)
    for header in assessed.contents.damaged:
        fail(header.patient.id, header.date, header.path, header.problem or "")
    if case.lesion and not rows:
        fail("", case.date, None, f"No lesion is named {case.lesion!r}.")
    yield from rows
