"""What a SEG says of each lesion. It is made without reading any file."""

import math
from dataclasses import dataclass

from dicomnode.followup.assessment import Lesion, Outline
from dicomnode.imaging.region import Section
from dicomnode.read.outlines import Algorithm
from dicomnode.results import values
from dicomnode.results.findings import finding, tracking
from sr_templates.codes import Code

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True, slots=True)
class Segment:
    """One lesion's segment. That of an absent lesion has no sections."""

    tracking_id: str
    tracking_uid: str
    type: Code
    site: Code | None
    colour: tuple[int, int, int]
    algorithm: Algorithm
    software: str
    sections: tuple[Section, ...]

    @classmethod
    def of(cls, lesion: Lesion, outline: Outline) -> "Segment":
        """Describe the lesion's outline."""
        return cls(
            *tracking(lesion),
            finding(lesion),
            values.code(lesion.site),
            colour(lesion.number),
            outline.algorithm,
            values.string(outline.method.software),
            tuple(section for region in outline.regions for section in region.sections),
        )


def colour(number: int) -> tuple[int, int, int]:
    """Return a light colour in DICOM's scaled CIELab, of a hue far from the last few numbers'."""
    hue = 0.7 + _GOLDEN_ANGLE * (number - 1)
    a, b = (round((128 + 55 * axis(hue)) * 257) for axis in (math.cos, math.sin))
    return round(0.7 * 0xFFFF), a, b
