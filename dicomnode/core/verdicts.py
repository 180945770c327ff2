"""What the response criteria answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from dicomnode.core.change import Category, Change
from dicomnode.core.growth import DoublingTime
from dicomnode.core.notes import Note


class Status(StrEnum):
    """How a lesion at one visit relates to the visits before."""

    BASELINE = "baseline"
    MATCHED = "matched"
    NEW = "new"
    SPLIT = "split"
    MERGED = "merged"
    ABSENT = "absent"
    NOT_ASSESSED = "not-assessed"


@dataclass(frozen=True, slots=True)
class Trend:
    """A volume, of one lesion or of their sum, set against its own past.

    A change is None where it cannot be known, as from a volume of zero. `category` is None where
    there is no past. The `_visit` fields count the course's visits from zero; the baseline of a new
    lesion is the visit that first showed it. `nadir_p` is the p-value of a rise once the nadir is
    taken as the least of several similar scans, and None where that changes nothing.
    """

    volume_mm3: float | None
    category: Category | None = None
    borderline: bool = False
    from_baseline: Change | None = None
    from_previous: Change | None = None
    from_nadir: Change | None = None
    nadir_visit: int | None = None
    doubling_time: DoublingTime | None = None
    nadir_p: float | None = None
    baseline_visit: int | None = None
    previous_visit: int | None = None


@dataclass(frozen=True, slots=True)
class LesionVerdict:
    """One lesion at one visit."""

    status: Status
    trend: Trend


@dataclass(frozen=True, slots=True)
class VisitVerdict:
    """One visit: every lesion seen so far in the course, and the sum of those of the baseline.

    `total.category` is the volumetric response, and `reason` says why in one sentence.
    """

    lesions: Mapping[str, LesionVerdict]
    total: Trend
    reason: str
    notes: tuple[Note, ...] = ()
