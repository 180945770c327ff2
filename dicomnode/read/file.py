"""Open a DICOM file within the stated limits, reading no more of it than is asked for."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileDataset
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.fileutil import read_undefined_length_value
from pydicom.tag import BaseTag, SequenceDelimiterTag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from dicomnode.read import errors
from dicomnode.read.attributes import hint, missing, text, value
from dicomnode.read.errors import NotDicomError, UnreadableError, attribute_name, decoding

_BULK = 0x3006_0000  # structure sets, functional groups and pixels come after this tag
_PIXEL_DATA = 0x7FE0_0010
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_ITEM_TAGS = (b"\xfe\xff\x00\xe0", b"\xff\xfe\xe0\x00")
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
_BYTES_PER_LEVEL = 16  # the headers of a sequence and of its item
_CHUNK = 1 << 20


class DicomFile:
    """An open file. After an error, `dataset` holds what could be read before the damage."""

    def __init__(self, stream: BinaryIO) -> None:
        self.dataset = Dataset()
        self.transfer_syntax = ""
        self.little_endian = True
        self.stream = stream
        self._implicit = False
        self._size = os.fstat(stream.fileno()).st_size
        self._stop_at = _BULK
        self._last: tuple[int, str | None, int] = (0x0002_0000, None, 0)

    def read_identity(self) -> None:
        """Read up to the bulk of the object: enough for patient, study, series and size."""
        self._check_start()
        source = self.stream
        try:
            self._adopt(self._parse_start(source))
        except UnreadableError:
            self._stop_at = self._last[0]
            self._adopt(self._parse_start(source))
            raise
        if self._size > errors.MOST_BYTES:
            raise UnreadableError("The object is larger than the limit of 4 GiB.")
        if (hint(self.dataset, "NumberOfFrames") or 0) > errors.MOST_FRAMES:
            limit = f"the limit of {errors.MOST_FRAMES:,} frames"
            raise UnreadableError(f"{attribute_name('NumberOfFrames')} is past {limit}.")
        self._check(self.dataset)

    def read_bulk(self) -> None:
        """Read on, up to the pixel data."""
        if self._last[0] >= _PIXEL_DATA:
            return
        self._check_item_count()
        self._stop_at = _PIXEL_DATA
        with self._parsing():
            rest = read_dataset(
                self.stream,
                self._implicit,
                self.little_endian,
                stop_when=self._stop,
                defer_size=_CHUNK,
                parent_encoding=self.dataset.original_character_set,
            )
        self.dataset.update(dict(rest.items()))
        self._check(rest)

    def seek_pixel_data(self) -> tuple[int | None, str | None]:
        """Go to the value of Pixel Data; return its length (None if encapsulated) and its VR."""
        tag, vr, length = self._last
        if tag != _PIXEL_DATA:
            raise missing("PixelData")
        start = self.stream.tell() + (12 if vr in ("OB", "OW", "UN") else 8)
        self.stream.seek(start)
        if length == _UNDEFINED_LENGTH:
            try:
                read_undefined_length_value(self.stream, True, SequenceDelimiterTag, defer_size=1)
            except EOFError:
                raise _truncated(tag) from None
            self.stream.seek(start)
            return None, vr
        if start + length > self._size:
            raise _truncated(tag)
        return length, vr

    def _stop(self, tag: BaseTag, vr: str | None, length: int) -> bool:
        self._last = (number := int(tag), vr, length)
        return number >= self._stop_at

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise _too_deep(self._last[0]) from None
        except Exception as error:
            if self.stream.tell() >= self._size:
                raise _truncated(self._last[0]) from error
            raise UnreadableError(f"{attribute_name(self._last[0])} cannot be decoded.") from error

    def _parse_start(self, source: BinaryIO) -> FileDataset:
        source.seek(0)
        with self._parsing():
            return read_partial(source, self._stop, defer_size=_CHUNK, force=True)

    def _adopt(self, dataset: FileDataset) -> None:
        self.dataset = dataset
        self.transfer_syntax = text(dataset.file_meta, "TransferSyntaxUID")
        # Some files are implicit though they say otherwise; their elements know.
        self._implicit, self.little_endian = (
            self._last[1] is None,
            bool(dataset.original_encoding[1]),
        )
        if self.transfer_syntax == DeflatedExplicitVRLittleEndian and dataset.buffer:
            self.stream = cast(BinaryIO, dataset.buffer)
            position = self.stream.tell()
            self._size = self.stream.seek(0, os.SEEK_END)
            self.stream.seek(position)

    def _check_start(self) -> None:
        start = self.stream.read(4096)
        if start[128:132] != b"DICM" and start[:2] not in _FIRST_GROUPS:
            raise NotDicomError("The file is not DICOM.")
        if DeflatedExplicitVRLittleEndian.encode() in start:
            self._check_inflated_size()

    def _check_inflated_size(self) -> None:
        self.stream.seek(0)
        read_preamble(self.stream, force=True)
        with decoding("TransferSyntaxUID"):
            meta = read_dataset(self.stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if text(meta, "TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
            return
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        try:
            while not inflater.eof and (
                data := inflater.unconsumed_tail or self.stream.read(_CHUNK)
            ):
                size += len(inflater.decompress(data, _CHUNK))
                if size > errors.MOST_INFLATED_BYTES:
                    raise UnreadableError("The deflated object unpacks past the limit of 256 MiB.")
        except zlib.error as error:
            raise UnreadableError("The deflated data set is damaged.") from error

    def _check_item_count(self) -> None:
        """Refuse a flood of items, each of which would cost a hundred times its size to parse."""
        if self._size < 8 * errors.MOST_ITEMS:
            return
        position, count = self.stream.tell(), 0
        marker, pixels = _ITEM_TAGS[not self.little_endian], b"\xe0\x7f\x10\x00"
        while chunk := self.stream.read(_CHUNK):
            found = chunk.count(marker)
            if (count := count + found) > errors.MOST_ITEMS:
                limit = f"the limit of {errors.MOST_ITEMS:,} sequence items"
                raise UnreadableError(f"The object is past {limit}.")
            if pixels in chunk:
                break
        self.stream.seek(position)

    def _check(self, part: Dataset) -> None:
        """Refuse a part just read if the file ends inside it, or it nests too deeply."""
        tag, _, length = self._last
        if tag < self._stop_at:
            last = part.get_item(tag, keep_deferred=True)
            cut = isinstance(last, RawDataElement) and length != _UNDEFINED_LENGTH
            if last is None or (cut and getattr(last, "value_tell", 0) + length > self._size):
                raise _truncated(tag)
        for tag in _deep_sequences(part, errors.MOST_DEPTH):
            if _nests_deeper(self.dataset, tag, errors.MOST_DEPTH):
                raise _too_deep(tag)


def _deep_sequences(dataset: Dataset, levels: int) -> list[BaseTag]:
    """Return the sequences that are parsed already, or long enough to hold more than `levels`."""
    return [
        tag
        for tag, element in dataset.items()
        if (not element.is_raw and element.VR == "SQ")
        or (
            isinstance(element, RawDataElement)
            and element.length >= levels * _BYTES_PER_LEVEL
            and (element.VR or (dictionary_has_tag(tag) and dictionary_VR(tag))) == "SQ"
        )
    ]


def _nests_deeper(dataset: Dataset, tag: BaseTag, levels: int) -> bool:
    return not levels or any(
        _nests_deeper(item, inner, levels - 1)
        for item in value(dataset, tag) or ()
        for inner in _deep_sequences(item, levels - 1)
    )


def _too_deep(tag: int) -> UnreadableError:
    limit = f"the limit of {errors.MOST_DEPTH} levels"
    return UnreadableError(f"The sequence depth of {attribute_name(tag)} is past {limit}.")


def _truncated(tag: int) -> UnreadableError:
    return UnreadableError(f"The file is truncated: it ends inside {attribute_name(tag)}.")


@contextmanager
def open_dicom(path: Path) -> Iterator[DicomFile]:
    """Open a file for reading; an error of the file system becomes an UnreadableError too."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UnreadableError(f"The file cannot be opened: {error.strerror}.") from error
    with stream, errors.quietly():
        yield DicomFile(stream)
