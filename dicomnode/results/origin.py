"""Who outlined a lesion, and what else the node's method measured of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from dicomnode.followup.judged import JudgedLesion
from dicomnode.read.outlines import Algorithm

if TYPE_CHECKING:
    from dicomnode.followup.assessment import Outline


class OutlinedBy(StrEnum):
    """Where an outline came from. The values are part of the JSON and the CSV."""

    RECEIVED = "received"
    NODULE = "nodule"
    PARTIAL_VOLUME = "partial-volume"


@dataclass(frozen=True, slots=True)
class Origin:
    """Each is None where it does not apply: all of them, for a lesion that has no outline.

    A lesion is `carried_over` when the node found it from an earlier scan, with no outline or mark
    on this one. The three measures come with a partial-volume outline.
    """

    outlined_by: OutlinedBy | None = None
    carried_over: bool | None = None
    largest_area_mm2: float | None = None
    perimeter_mm: float | None = None
    seed_volume_mm3: float | None = None

    @classmethod
    def of(cls, lesion: JudgedLesion) -> "Origin":
        """Describe a lesion on images or in a table."""
        # Importing the class of lesions on images would make a table's assessment load pydicom.
        outline: Outline | None = getattr(lesion, "outline", None)
        if outline is None:
            return cls()
        if outline.made is None:
            return cls(OutlinedBy.RECEIVED, carried_over=False)
        is_carried = outline.algorithm is Algorithm.AUTOMATIC
        if (older := outline.made.comparison) is None:
            return cls(OutlinedBy.NODULE, is_carried)
        # The threshold gives 0 where it has no surroundings to go by, which is no measurement.
        measures = older.largest_area_mm2, older.perimeter_mm, older.seed_volume_mm3 or None
        return cls(OutlinedBy.PARTIAL_VOLUME, is_carried, *measures)

    @property
    def tag(self) -> str:
        """A few words to stand beside the lesion's name, if the node outlined it."""
        if self.outlined_by in (None, OutlinedBy.RECEIVED):
            return ""
        return "carried over by the node" if self.carried_over else "outlined by the node"

    @property
    def sentence(self) -> str:
        """How the node outlined it, if it did."""
        start = (
            "carried over from an earlier scan" if self.carried_over else "where it was indicated"
        )
        return self.tag and f"Outlined by the node's {self.outlined_by} method, {start}."
