"""The frames of a SEG's pixel data, one at a time, in any lossless encoding."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from openjpeg.utils import get_parameters
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import _get_jpg_parameters

from dicomnode.read.attributes import whole_number
from dicomnode.read.errors import MOST_DECODED_PIXELS, UnreadableError, attribute_name, decoding
from dicomnode.read.file import DicomFile

Mask = NDArray[np.uint8] | NDArray[np.uint16]
Shape = tuple[int, int]

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
# GDCM can end the process on damaged input, so it gets only what no other codec here decodes.
_PLUGINS: dict[str, str] = {
    uid.JPEGLossless: "gdcm",
    uid.JPEGLosslessSV1: "gdcm",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.HTJ2KLossless: "pylibjpeg",
    uid.HTJ2KLosslessRPCL: "pylibjpeg",
}
_START_OF_SCAN = 0xDA
_LOSSLESS_MARKERS = (0xC3, 0xC4, 0xDD, _START_OF_SCAN)  # also frame, Huffman table, restarts
_END_OF_IMAGE = b"\xff\xd9"
_PIXEL_DATA = attribute_name("PixelData")


def marked_frames(file: DicomFile, shape: Shape, count: int) -> Iterator[tuple[int, Mask]]:
    """Yield the index and pixels of each frame on which anything is marked."""
    bits = whole_number(file.dataset, "BitsAllocated")
    if bits not in (1, 8, 16):
        raise UnreadableError(f"{attribute_name('BitsAllocated')} must be 1, 8 or 16.")
    if count * shape[0] * shape[1] > MOST_DECODED_PIXELS:
        raise UnreadableError(f"{_PIXEL_DATA} would decode past the limit of 2^35 pixels.")
    length, vr = file.seek_pixel_data()
    with decoding("PixelData"):
        if length is None:
            yield from _encapsulated(file, shape, count, bits)
        else:
            swapped = not file.little_endian and (vr == "OW" or bits == 16)
            yield from _native(file, shape, count, bits, length, swapped)


def _native(
    file: DicomFile, shape: Shape, count: int, bits: int, length: int, swapped: bool
) -> Iterator[tuple[int, Mask]]:
    start, frame_bits = file.stream.tell(), shape[0] * shape[1] * bits

    def read(first_bit: int, stop_bit: int) -> tuple[bytes, int]:
        """Return the whole words that hold these bits, and the place of the first in them."""
        file.stream.seek(start + first_bit // 16 * 2)
        data = file.stream.read(min(-(-stop_bit // 16) * 2, length) - first_bit // 16 * 2)
        return np.frombuffer(data, "<u2").byteswap().tobytes() if swapped else data, first_bit % 16

    # The standard runs 1-bit frames together. Some writers pad each to a byte or a word.
    strides = [-(-frame_bits // unit) * unit for unit in (1, 8, 16)]
    strides = [stride for stride in strides if length - -(-stride * count // 8) in (0, 1)]
    if not strides:
        raise UnreadableError(
            f"{_PIXEL_DATA} has {length:,} bytes, which does not fit {count:,} frames of "
            f"{shape[0]} x {shape[1]} pixels."
        )
    # Where the length fits both, marks beyond the last frame show that there is padding.
    tail, skip = read(strides[0] * count, length * 8)
    stride = strides[-1] if int.from_bytes(tail, "little") >> skip else strides[0]
    for index in range(count):
        data, skip = read(index * stride, index * stride + frame_bits)
        if data != bytes(len(data)) and (pixels := _unpack(data, shape, bits, skip)).any():
            yield index, pixels


def _unpack(data: bytes | bytearray, shape: Shape, bits: int, skip: int = 0) -> Mask:
    size = shape[0] * shape[1]
    if bits == 1:
        unpacked = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return unpacked[skip : skip + size].reshape(shape)
    pixels: Mask = np.frombuffer(data, f"<u{bits // 8}", size, skip // 8).reshape(shape)
    return pixels


def _encapsulated(
    file: DicomFile, shape: Shape, count: int, bits: int
) -> Iterator[tuple[int, Mask]]:
    syntax, index, empty = file.transfer_syntax, -1, None
    if syntax not in (uid.RLELossless, _DEFLATED_FRAMES, *_PLUGINS):
        raise UnreadableError(
            f"{attribute_name('TransferSyntaxUID')} is lossy or not supported for a segmentation."
        )
    for index, data in enumerate(generate_frames(file.stream, number_of_frames=count)):
        if data == empty or index >= count:
            continue
        if syntax == uid.RLELossless:
            pixels = _run_length(data, shape, bits)
        elif syntax == _DEFLATED_FRAMES:
            size = -(-shape[0] * shape[1] * bits // 8)
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            pixels = _unpack(inflater.decompress(data, size + 2), shape, bits)
            if not inflater.eof:
                raise ValueError
        else:
            pixels = _jpeg(data, syntax, shape, bits)
        if pixels.any():
            yield index, pixels
        else:
            empty = data
    if index + 1 != count:
        raise UnreadableError(f"{_PIXEL_DATA} holds {index + 1:,} frames, not {count:,}.")


def _run_length(data: bytes, shape: Shape, bits: int) -> Mask:
    """Decode RLE, which pydicom does only for whole bytes. 1-bit frames come packed or not."""
    size = shape[0] * shape[1]
    number, *offsets = struct.unpack_from("<16L", data)
    if number != max(bits // 8, 1) or len(data) > 2 * number * size + 128:
        raise ValueError
    bounds = zip(offsets[:number], [*offsets[1:number], len(data)], strict=True)
    planes = [_unpack_runs(data[start:stop], size + 1) for start, stop in bounds]
    packed = bits == 1 and len(planes[0]) < size
    if any(len(plane) - (-(-size // 8) if packed else size) not in (0, 1) for plane in planes):
        raise ValueError
    first, *rest = (_unpack(plane, shape, 1 if packed else 8) for plane in planes)
    return (first.astype(np.uint16) << 8 | rest[0]).astype(np.uint16) if rest else first


def _unpack_runs(data: bytes, most: int) -> bytearray:
    """Decode one RLE segment (PS3.5 G.3.2), but only until it is longer than it can rightly be."""
    plane, at, stop = bytearray(), 0, len(data) - 1
    while at < stop and len(plane) <= most:
        header, at = data[at], at + 1
        if header > 128:
            plane += data[at : at + 1] * (257 - header)
            at += 1
        elif header < 128:
            plane += data[at : at + header + 1]
            at += header + 1
    return plane


def _jpeg(data: bytes, syntax: str, shape: Shape, bits: int) -> Mask:
    # The codecs take the size from the code stream, so it is checked before they see it.
    if _PLUGINS[syntax] == "pylibjpeg":
        stated = get_parameters(data)
        size = (stated["rows"], stated["columns"], stated["samples_per_pixel"])
    else:
        data = _bare_lossless(data) if _PLUGINS[syntax] == "gdcm" else data
        stated = _get_jpg_parameters(data)
        size = (stated["height"], stated["width"], stated["components"])
    # Some of them fill in the rest of a frame that is cut short.
    if size != (*shape, 1) or _END_OF_IMAGE not in data[-16:]:
        raise ValueError
    precision, least = int(stated["precision"]), 8 if _PLUGINS[syntax] == "gdcm" else 1
    if not least <= precision <= max(bits, 8):
        raise ValueError
    options: dict[str, Any] = {
        "decoding_plugin": _PLUGINS[syntax],
        "rows": shape[0],
        "columns": shape[1],
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_representation": 0,
        "bits_allocated": 8 if precision <= 8 else 16,
        "bits_stored": precision,
    }
    pixels: Mask = get_decoder(syntax).as_array(encapsulate([data]), **options)[0]
    return pixels


def _bare_lossless(data: bytes) -> bytes:
    """Return a lossless JPEG frame with only the marker segments that decoding needs.

    GDCM ends the whole process on a header that libjpeg so much as warns about.
    """
    kept, at = list[bytes](), 2
    while not kept or kept[-1][1] != _START_OF_SCAN:
        fill, marker, length = struct.unpack_from(">BBH", data, at)
        if fill != 0xFF:
            raise ValueError
        if marker in _LOSSLESS_MARKERS:
            kept.append(data[at : at + 2 + length])
        at += 1 if marker == 0xFF else 2 + length
    return b"".join([data[:2], *kept, data[at:]])
