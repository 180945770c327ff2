"""A SEG or RTSTRUCT as plain values. From here on, nothing depends on which of them it was."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dicomnode.core.notes import Note
from dicomnode.imaging.grid import Lattice, Point
from dicomnode.imaging.region import Patch


@dataclass(frozen=True, slots=True)
class Code:
    """A coded concept."""

    value: str
    scheme: str
    meaning: str


class Algorithm(StrEnum):
    """How much of an outline is a person's work, in the standard's words."""

    MANUAL = "MANUAL"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    AUTOMATIC = "AUTOMATIC"
    UNKNOWN = ""


@dataclass(frozen=True, slots=True)
class Description:
    """What a segment or ROI says of itself.

    `interpreted_type` is an ROI's RT ROI Interpreted Type, and None for a segment.
    """

    number: int
    label: str
    tracking_id: str = ""
    tracking_uid: str = ""
    category: Code | None = None
    type: Code | None = None
    site: Code | None = None
    interpreted_type: str | None = None
    algorithm: Algorithm = Algorithm.UNKNOWN
    algorithm_name: str = ""
