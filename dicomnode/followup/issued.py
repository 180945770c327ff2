"""The record of a result that has been issued, which its revisions build on."""

from dataclasses import dataclass
from enum import StrEnum


class ResultKind(StrEnum):
    """The kinds of DICOM object that the node makes."""

    SEG = "seg"
    SR = "sr"


@dataclass(frozen=True, slots=True)
class Issued:
    """One result. Its revisions share `series_uid`; equal fingerprints say the same thing."""

    kind: ResultKind
    uid: str
    sop_class_uid: str
    study_uid: str
    series_uid: str
    revision: int
    fingerprint: str
