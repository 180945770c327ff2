"""Have pydicom encode what repeats only once.

Most of a report or a SEG is the same few code sequences over and over. pydicom copies a raw
element as it is, provided that every dataset above it is marked as being in the file's encoding.
"""

from functools import lru_cache
from io import BytesIO
from typing import Any

from highdicom.sr import CodedConcept
from pydicom import DataElement, Dataset, dcmwrite
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator
from pydicom.filewriter import write_data_element
from pydicom.uid import ExplicitVRLittleEndian

from sr_templates.codes import Code

UTF_8 = "ISO_IR 192"


def dataset(*elements: DataElement | RawDataElement, **attributes: Any) -> Dataset:
    """Return a dataset of these elements, and of these attributes by keyword."""
    made = Dataset({element.tag: element for element in elements})
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def encoded_sequence(keyword: str, *items: Dataset) -> RawDataElement:
    """Return a sequence that costs little to write, however often it is used."""
    for item in items:
        _mark(item)
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, DataElement(keyword, "SQ", items), UTF_8)
    buffer.seek(0)
    element = next(data_element_generator(buffer, False, True))  # type: ignore[arg-type]
    assert isinstance(element, RawDataElement)
    return element


@lru_cache(maxsize=1024)
def concept(code: Code) -> CodedConcept:
    """Return a code as an item of a sequence. It is shared, and must not be changed."""
    return CodedConcept(*code)


@lru_cache(maxsize=1024)
def code_sequence(keyword: str, code: Code) -> RawDataElement:
    """Return a sequence that holds one code."""
    return encoded_sequence(keyword, concept(code))


def to_bytes(instance: Dataset) -> bytes:
    """Return a Part 10 file in explicit little endian and UTF-8, as encoded sequences need."""
    instance.SpecificCharacterSet = UTF_8
    instance.ensure_file_meta()
    instance.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    _mark(instance)
    instance.set_original_encoding(False, True, convert_encodings(UTF_8))
    file = BytesIO()
    dcmwrite(file, instance, enforce_file_format=True)
    return file.getvalue()


def _mark(item: Dataset) -> None:
    item.set_original_encoding(False, True, default_encoding)
    for element in item.values():
        if element.VR == "SQ" and isinstance(element, DataElement):
            for child in element.value:
                _mark(child)
