"""Any attributes of an object or an answer as text, by paths such as `Sequence.Keyword`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataset import Dataset

from dicomnode.read.attributes import items, text
from dicomnode.read.errors import UnreadableError
from dicomnode.read.file import open_dicom
from dicomnode.read.header import Patient

Traits = Mapping[str, tuple[str, ...]]
"""The values at each path that has any: one for every item of a sequence that holds one."""

PATIENT = ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex")
_AFTER_IDENTITY = 0x0029_0000


def check_path(path: str) -> str:
    """Return a path that leads through sequences to text or numbers, or raise ValueError."""
    *outer, last = keywords = path.split(".")
    for keyword in keywords:
        if not keyword or tag_for_keyword(keyword) is None:
            raise ValueError(f"{keyword!r} is not a DICOM keyword, such as StudyDescription")
    if wrong := [keyword for keyword in outer if dictionary_VR(keyword) != "SQ"]:
        raise ValueError(f"{wrong[0]} is not a sequence, so {path} leads nowhere")
    if dictionary_VR(last) == "SQ":
        raise ValueError(f"{last} is a sequence; name an attribute in it, as in {last}.CodeValue")
    if dictionary_VR(last).startswith(("O", "UN")):
        raise ValueError(f"{last} holds bytes, which no pattern can match")
    return path


def traits_of(dataset: Dataset, paths: Iterable[str]) -> Traits:
    """Return the values at these paths. One that cannot be read counts as absent."""
    return {path: found for path in paths if (found := _values(dataset, path.split(".")))}


@lru_cache(maxsize=4096)
def read_traits(file: Path, paths: tuple[str, ...]) -> Traits:
    """Return the traits of a file that never changes, its file meta included."""
    with open_dicom(file) as opened:
        with suppress(UnreadableError):
            opened.read_identity()
            if any((tag_for_keyword(p.split(".")[0]) or 0) >= _AFTER_IDENTITY for p in paths):
                opened.read_bulk()
        return traits_of(opened.dataset, paths)


def first(traits: Traits, path: str) -> str:
    """Return the first value at a path, or nothing."""
    return next(iter(traits.get(path, ())), "")


def patient_in(traits: Traits) -> Patient:
    """Return the patient, given the traits in `PATIENT`."""
    id_, issuer, name, birth_date, sex = (first(traits, path) for path in PATIENT)
    return Patient(id_, issuer, name, birth_date.replace(".", ""), sex.upper())


def _values(dataset: Dataset, keywords: list[str]) -> tuple[str, ...]:
    keyword, *inner = keywords
    try:
        if inner:
            return tuple(v for item in items(dataset, keyword) for v in _values(item, inner))
        return (found,) if (found := text(dataset, keyword)) else ()
    except UnreadableError:
        return ()
