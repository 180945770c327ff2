"""The features of one case in files: a patient's DICOM, or an image with a mask."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.profile import Profile
from dicomnode.followup.folders import Assessed, Contents, assess_paths, read_paths
from dicomnode.followup.measured import UNDATED
from dicomnode.followup.radiomics.features import OWN, Features, attempt
from dicomnode.followup.radiomics.masks import features_by_label
from dicomnode.followup.radiomics.plan import Plan
from dicomnode.followup.radiomics.segments import features_as_drawn
from dicomnode.followup.radiomics.visits import Extractor
from dicomnode.followup.reports import reports_of
from dicomnode.radiomics import FeatureError
from dicomnode.read.case_list import Case
from dicomnode.read.image_file import is_image_file
from dicomnode.read.lesion_kinds import LesionKind, kind_of
from dicomnode.read.marks import is_marking
from dicomnode.read.outlines import Description, Wanted

_ADVICE = "--mask FILE --label N takes any segment or ROI by its number."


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
        return Features()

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


def _of_dicom(case: Case, profile: Profile, plan: Plan) -> list[Row]:
    """Only outlines that were given count: none is carried over to a later scan."""
    if any(map(is_image_file, case.paths)):
        raise FeatureError("A SEG or an RTSTRUCT needs its DICOM images.")
    if case.label:
        drawn = _as_drawn(case, plan, read_paths(case.paths), lambda it: it.number == case.label)
        return drawn or [_failure(case, f"No segment or ROI has the number {case.label}.")]
    assessed = assess_paths(case.paths, profile, propagate=False)
    rows = list(_of_lesions(case, plan, assessed))
    if case.lesion and not rows:
        drawn = _as_drawn(case, plan, assessed.contents, lambda it: it.name == case.lesion)
        return drawn or [_failure(case, f"No lesion is named {case.lesion!r}.")]
    if not rows:
        left_out = (note.text for each in assessed.objects for note in _of_choice(each.notes))
        return [_failure(case, " ".join(["No lesion is outlined.", *left_out, _ADVICE]))]
    return rows


def _of_lesions(case: Case, plan: Plan, assessed: Assessed) -> Iterator[Row]:
    contents = assessed.contents
    extractor = Extractor(contents.catalogue, assessed.objects)

    def is_wanted(outline: Description) -> bool:
        return outline.name == case.lesion if case.lesion else kind_of(outline) != LesionKind.OTHER

    for each in assessed.assessments:
        patient = each.patient.id
        if each.held:
            yield _failure(case, each.held, patient)
        for report in reports_of(each):
            notes = _of_choice(report.visit.notes if report.visit else ())
            for lesion, found, _ in extractor.describe(report, plan):
                if case.lesion in ("", lesion.name):
                    own = (
                        note.text
                        for note in notes
                        if note.code is NoteCode.LEFT_OUT or lesion.name in note.text
                    )
                    features = replace(found, remarks=(*found.remarks, *own))
                    yield _row(case, patient, lesion.scan.date, lesion.name, features)
        for failure in each.failures:
            # Without a date there is no visit to follow, but the features need none.
            if failure.reason == UNDATED:
                undated = tuple(one for one in contents.outlines if one.path == failure.path)
                if rows := _as_drawn(case, plan, replace(contents, outlines=undated), is_wanted):
                    yield from rows
                    continue
            yield _failure(case, f"{failure.path}: {failure.reason}", patient, failure.study.date)
    for header in contents.damaged:
        yield _failure(case, f"{header.path}: {header.problem}", header.patient.id, header.date)


def _as_drawn(case: Case, plan: Plan, contents: Contents, wanted: Wanted) -> list[Row]:
    """Where the case names its SEG or RTSTRUCT, others that lie among the images do not count."""
    named = [each for each in contents.outlines if case.mask and each.path.samefile(case.mask)]
    return [
        _row(case, image.patient.id, image.date, name, features)
        for header in named or filterfalse(is_marking, contents.outlines)
        for image, name, features in features_as_drawn(header, contents.catalogue, wanted, plan)
    ]


def _of_choice(notes: Iterable[Note]) -> list[Note]:
    """Return the notes that say which outlines have no row."""
    return [note for note in notes if note.code in (NoteCode.LEFT_OUT, NoteCode.DUPLICATE)]


def _row(case: Case, patient: str, date: object, lesion: str, features: Features) -> Row:
    return Row(case.patient or patient, str(date or case.date), lesion, features, case.carried)


def _failure(case: Case, why: str, patient: str = "", date: object = None) -> Row:
    return _row(case, patient, date, "", Features.lacking(OWN, why))
