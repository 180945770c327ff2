"""The assessment of a patient: what every output is made from."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from dicomnode.core.notes import Note
from dicomnode.core.sizes import Method
from dicomnode.core.verdicts import LesionVerdict, VisitVerdict
from dicomnode.followup.scan import Scan, Study
from dicomnode.imaging.grid import Point
from dicomnode.imaging.measures import Measures
from dicomnode.imaging.region import Region
from dicomnode.read.header import Patient
from dicomnode.read.outlines import Algorithm, Code


@dataclass(frozen=True, slots=True)
class Outline:
    """The outline that counts for one lesion at one visit.

    `regions` are its parts, binary and on the scan's grid; an absent lesion has none. `measures`
    come from the outline as it was received, which may have been finer than that grid.
    """

    measures: Measures
    regions: tuple[Region, ...]
    algorithm: Algorithm
    method: Method
    source_uid: str
    uncertain: bool = False


@dataclass(frozen=True, slots=True)
class Lesion:
    """One lesion at one visit. `outline` is None where it was not assessed.

    `number` counts the course's lesions from 1 in order of appearance, and `name` is unique in
    the course. `position_mm` is the centroid or, for a lesion that is absent or not assessed,
    where it is expected, which may be beyond the ends of `scan`.
    """

    tracking_uid: str
    number: int
    name: str
    is_node: bool
    site: Code | None
    scan: Scan
    position_mm: Point
    outline: Outline | None
    verdict: LesionVerdict


@dataclass(frozen=True, slots=True)
class Visit:
    """One visit of one course. `dates` are those of the course's visits, this one last.

    `notes` hold the verdict's notes too. A visit at which only organs were outlined has no
    lesions and no verdict. `whole` says that nothing more is expected, so that a report need
    not wait.
    """

    course: str
    dates: tuple[datetime.date, ...]
    scans: tuple[Scan, ...]
    lesions: tuple[Lesion, ...]
    verdict: VisitVerdict | None
    notes: tuple[Note, ...]
    profile: str
    whole: bool = False

    @property
    def date(self) -> datetime.date:
        """The day of the visit."""
        return self.dates[-1]

    @property
    def study(self) -> Study:
        """The study that the visit's report goes into."""
        return self.scans[-1].study


@dataclass(frozen=True, slots=True)
class Failure:
    """An object that could not be evaluated. `reason` is a sentence that names no file."""

    path: Path
    study: Study
    reason: str


@dataclass(frozen=True, slots=True)
class Assessment:
    """One patient's visits in date order, or the reason why the patient is `held` for a person."""

    patient: Patient
    visits: tuple[Visit, ...] = ()
    failures: tuple[Failure, ...] = ()
    held: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """What one series of Structured Reports is to say now.

    A study has one report per visit, told apart by `slot`. One without a visit says "could not
    evaluate" and gives its `problems`; the study's file may then be the damaged object itself.
    """

    study: Study
    slot: int
    visit: Visit | None
    problems: tuple[str, ...] = ()
