"""The patient, study and order that a result takes from a file of its study."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from pydicom import Dataset, Sequence
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from dicomnode.followup.scan import Study
from dicomnode.read.outlines import Code
from dicomnode.results import values
from dicomnode.results.errors import UnpublishableError
from sr_templates.encoding import concept, dataset

_REQUIRED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
    "StudyID",
    "AccessionNumber",
)
_OPTIONAL = ("IssuerOfPatientID", "PatientAge", "PatientSize", "PatientWeight", "StudyDescription")
_REQUEST = (
    "AccessionNumber",
    "RequestedProcedureID",
    "RequestedProcedureDescription",
    "ScheduledProcedureStepID",
    "ScheduledProcedureStepDescription",
)
# Cut short, one of these could name another patient or order, so they are never made to fit.
_IDENTIFIERS = {
    "PatientID",
    "IssuerOfPatientID",
    "AccessionNumber",
    "LocalNamespaceEntityID",
    "UniversalEntityID",
    "UniversalEntityIDType",
}
_PATTERNS = {
    "AS": r"[0-9]{3}[DWMY]",
    "CS": r"[MFO]",
    "DS": r"(?=.{1,16}$)[0-9]+\.?[0-9]*",
    "TM": r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?",
}
# Damage spoils all that is read with it, so each try stops earlier than the last.
_LAST_TAGS = [Tag(last) for last in ("RequestAttributesSequence", "StudyID", "PatientSex")]


@dataclass(frozen=True, slots=True)
class Identity:
    """`attributes` go into every result as they are; each kind has its own place for the rest."""

    attributes: Dataset
    requests: tuple[Dataset, ...]
    position_reference: str
    lossy: bool


def identity_of(study: Study) -> Identity:
    """Read what can be read of the study's file. An invalid value is mended or left empty."""
    if not study.uid:
        raise UnpublishableError("No result can be made for an object with no Study Instance UID.")
    with warnings.catch_warnings(action="ignore"), study.path.open("rb") as file:
        source = _read(file)
        attributes = dataset(
            StudyInstanceUID=study.uid,
            **{keyword: _value(source, keyword) for keyword in _REQUIRED},
            **_present(source, _OPTIONAL),
            **_issuer(source, "IssuerOfPatientIDQualifiersSequence"),
            **_issuer(source, "IssuerOfAccessionNumberSequence", "LocalNamespaceEntityID"),
            **_codes(source, "ProcedureCodeSequence"),
        )
        if not attributes.PatientID:
            raise UnpublishableError(
                "No result can be made for an object whose Patient ID is empty or unreadable."
            )
        requests = (
            dataset(**_present(item, _REQUEST), **_codes(item, "RequestedProcedureCodeSequence", 1))
            for item in _items(source, "RequestAttributesSequence")
        )
        return Identity(
            attributes,
            tuple(filter(None, requests)),
            _value(source, "PositionReferenceIndicator"),
            _written(source, "LossyImageCompression") == "01",
        )


def _read(file: BinaryIO) -> Dataset:
    for last in _LAST_TAGS:
        file.seek(0)
        with suppress(Exception):  # pydicom raises errors of many types on damaged files
            source = read_partial(file, lambda tag, *_: tag > last, force=True)  # noqa: B023
            if "PatientID" in source:
                return source
    return Dataset()


def _get(source: Dataset, keyword: str) -> object:
    """Return a value, or None where it is absent, undecodable or cut off by the end of the file."""
    with suppress(Exception):
        element = source.get_item(keyword)
        if not (isinstance(element, RawDataElement) and len(element.value or b"") < element.length):
            return source.get(keyword)
    return None


def _written(source: Dataset, keyword: str) -> str:
    value = _get(source, keyword)
    if isinstance(value, MultiValue):
        return values.text("\\".join(map(str, value)))
    return "" if value is None or isinstance(value, bytes) else values.text(str(value))


def _value(source: Dataset, keyword: str) -> str:
    value, vr = _written(source, keyword), dictionary_VR(keyword)
    if keyword in _IDENTIFIERS:
        return value
    if vr == "PN":
        return value.partition("\\")[0]
    if vr == "DA":
        return _date(value)
    if vr in _PATTERNS:
        value = value.upper().replace(":", "")
        return value if re.fullmatch(_PATTERNS[vr], value) else ""
    return values.string(value, 16 if vr == "SH" else 64)


def _date(value: str) -> str:
    try:
        date = datetime.date.fromisoformat(value.replace(".", ""))
    except ValueError:
        return ""
    return date.isoformat().replace("-", "") if date.year >= 1000 else ""


def _present(source: Dataset, keywords: tuple[str, ...]) -> dict[str, str]:
    return {keyword: value for keyword in keywords if (value := _value(source, keyword))}


def _items(source: Dataset, keyword: str) -> Iterator[Dataset]:
    sequence = _get(source, keyword)
    if isinstance(sequence, Sequence):
        yield from sequence


def _issuer(source: Dataset, keyword: str, *local: str) -> dict[str, list[Dataset]]:
    for item in _items(source, keyword):
        universal = _present(item, ("UniversalEntityID", "UniversalEntityIDType"))
        if names := _present(item, local) | (universal if len(universal) == 2 else {}):
            return {keyword: [dataset(**names)]}
    return {}


def _codes(source: Dataset, keyword: str, most: int | None = None) -> dict[str, list[Dataset]]:
    parts = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
    found = (
        values.code(Code(*(_written(item, part) for part in parts)))
        for item in _items(source, keyword)
    )
    items: list[Dataset] = [concept(code) for code in found if code]
    return {keyword: items[:most]} if items else {}
