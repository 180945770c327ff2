"""What a reader must know beside the numbers."""

from dataclasses import dataclass
from enum import StrEnum


class NoteCode(StrEnum):
    """Why a note is there. The values are part of the JSON output."""

    BORDERLINE = "borderline"
    CORRECTED = "corrected"
    CUT_SHORT = "cut-short"
    DISAGREEMENT = "criteria-disagree"
    DOUBTFUL_LINK = "doubtful-link"
    DUPLICATE = "duplicate"
    FEW_SLICES = "few-slices"
    FRACTIONAL = "fractional"
    GEOMETRY = "geometry"
    IDENTITY = "identity"
    LEFT_OUT = "left-out"
    MERGED = "merged"
    MISSING_IMAGES = "missing-images"
    MIXED_RESPONSE = "mixed-response"
    NEW_LESION = "new-lesion"
    NO_LESION = "no-lesion"
    NOT_ASSESSED = "not-assessed"
    NOT_EVALUATED = "could-not-evaluate"
    OWN_OUTLINE = "own-outline"
    PRIORS = "missing-priors"
    PROPAGATED = "propagated"
    PROTOCOL_CHANGE = "protocol-change"
    SOFTWARE_CHANGE = "software-change"
    SPLIT = "split"
    TARGETS = "recist-targets"
    THICK_SLICES = "thick-slices"
    UID_CONFLICT = "uid-conflict"

    @property
    def is_headline(self) -> bool:
        """Tell whether such a note belongs right beside the response."""
        return self in (
            NoteCode.DISAGREEMENT,
            NoteCode.MIXED_RESPONSE,
            NoteCode.PRIORS,
            NoteCode.PROPAGATED,
        )

    @property
    def is_bookkeeping(self) -> bool:
        """Tell whether such a note, by itself, is too little to revise a result for."""
        return self in (NoteCode.DUPLICATE, NoteCode.LEFT_OUT)


@dataclass(frozen=True, slots=True)
class Note:
    """One remark, in a whole sentence."""

    code: NoteCode
    text: str
