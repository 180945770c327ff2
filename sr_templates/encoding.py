"""Have pydicom encode what repeats only once.

Most of a report or a SEG is the same few elements over and over. pydicom encodes each, and the
bytes are strung together into sequences, which it copies into the file as they are.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

from highdicom.sr import CodedConcept
from pydicom import DataElement, Dataset, dcmwrite
from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ExplicitVRLittleEndian

from sr_templates.codes import Code

UTF_8 = "ISO_IR 192"
_REMEMBERED_BYTES = 512

Element = DataElement | RawDataElement


def dataset(*elements: Element, **attributes: Any) -> Dataset:
    """Return a dataset of these elements, and of these attributes by keyword."""
    made = Dataset({element.tag: element for element in elements})
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def encoded_item(*elements: Element, **attributes: str | int | tuple[str | int, ...]) -> bytes:
    """Return an item for `encoded_sequence`, at a fraction of the cost of a dataset."""
    encoded = {int(element.tag): _encoded(element) for element in elements}
    for keyword, value in attributes.items():
        tag, vr = _entry(keyword)
        encoded[tag] = _encoded_value(tag, vr, value)
    return itemize_fragment(b"".join(encoded[tag] for tag in sorted(encoded)))


def encoded_sequence(keyword: str, *items: Dataset | bytes) -> RawDataElement:
    """Return a sequence that costs little to write, however often it is used."""
    return _sequence(_entry(keyword)[0], items)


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
    for element in list(instance.values()):
        if isinstance(element, DataElement) and element.VR == "SQ":
            instance[element.tag] = _sequence(element.tag, element.value)
    instance.set_original_encoding(False, True, convert_encodings(UTF_8))
    file = BytesIO()
    dcmwrite(file, instance, enforce_file_format=True)
    return file.getvalue()


@cache
def _entry(keyword: str) -> tuple[int, str]:
    return int(Tag(keyword)), dictionary_VR(keyword)


def _sequence(tag: int, items: Iterable[Dataset | bytes]) -> RawDataElement:
    value = b"".join(i if isinstance(i, bytes) else encoded_item(*i.values()) for i in items)
    return RawDataElement(BaseTag(tag), "SQ", len(value), value, 0, False, True)


def _encoded(element: Element) -> bytes:
    if isinstance(element, RawDataElement):
        return (_written_once if element.length <= _REMEMBERED_BYTES else _written)(element)
    if element.VR == "SQ":
        return _encoded(_sequence(element.tag, element.value))
    # Numbers that are equal may be spelt differently, so only text is remembered.
    if isinstance(element.value, str) and len(element.value) <= _REMEMBERED_BYTES:
        return _encoded_value(int(element.tag), element.VR, element.value)
    return _written(element)


@lru_cache(maxsize=4096)
def _encoded_value(tag: int, vr: str, value: str | int | tuple[str | int, ...]) -> bytes:
    return _written(DataElement(tag, vr, list(value) if isinstance(value, tuple) else value))


def _written(element: Element) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, element, UTF_8)
    return buffer.getvalue()


_written_once = lru_cache(maxsize=4096)(_written)
