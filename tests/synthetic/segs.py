"""Segmentations, in each type and encoding."""

import struct
import zlib
from dataclasses import dataclass, replace

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.encoders.base import get_encoder
from pydicom.pixels.encoders.native import _encode_row

from tests.synthetic.datasets import (
    ENCODINGS,
    code_sequence,
    cosines_of,
    decimal_string,
    decimal_strings,
    derived_from,
    instance_of,
    item_of,
    pixel_format,
    plane_position,
    reference_to,
    slice_at,
)

ABNORMAL = ("49755003", "SCT", "Morphologically Abnormal Structure")
ANATOMY = ("123037004", "SCT", "Anatomical Structure")
LESION = ("52988006", "SCT", "Lesion")
LIVER = ("10200004", "SCT", "Liver")
LYMPH_NODE = ("59441001", "SCT", "Lymph node")
TISSUE = ("85756007", "SCT", "Tissue")


@dataclass(frozen=True, eq=False)
class Segment:
    """One segment. Its mask may hold only the slices from `first_slice` on."""

    mask: np.ndarray
    label: str = "Lesion"
    type: tuple | None = LESION
    category: tuple | None = ABNORMAL
    tracking_uid: str | None = None
    algorithm: str = "MANUAL"
    algorithm_name: str | None = None
    site: tuple | None = None
    number: int | None = None
    first_slice: int = 0


def seg(
    source,
    segments,
    kind="BINARY",
    *,
    on=None,
    view=None,
    encoding="explicit",
    bits=None,
    positions=True,
    references=True,
    empty_frames=False,
    shuffle=None,
    **header,
):
    """Return a SEG of masks that lie on the source's grid, or `on` another.

    `view` flips, crops or transposes the masks with their grid. A frame refers to the slice
    that it lies on, if any. `shuffle` seeds the order of the frames. The masks of a FRACTIONAL
    SEG hold the stored values, or booleans for 0 and 255.
    """
    segments = [segments] if isinstance(segments, Segment) else segments
    segments = [replace(s, number=s.number or n) for n, s in enumerate(segments, 1)]
    voxels = on or source.grid
    if view:
        voxels, segments = voxels.viewed(view), [replace(s, mask=view(s.mask)) for s in segments]
    bits = bits or (1 if kind == "BINARY" else 8)
    frames = _frames(segments, kind, empty_frames)
    if shuffle is not None:
        np.random.default_rng(shuffle).shuffle(frames)
    per_frame = []
    for number, index, _ in frames:
        groups, origin = item_of(), voxels.origins[index]
        if number:
            groups.SegmentIdentificationSequence = [item_of(ReferencedSegmentNumber=number)]
        if positions:
            groups.PlanePositionSequence = [plane_position(origin)]
        if references and (images := slice_at(source, origin, voxels.normal)):
            groups.DerivationImageSequence = [item_of(SourceImageSequence=images)]
        per_frame.append(groups)
    measures = {
        "SliceThickness": decimal_string(voxels.step or 2),
        "SpacingBetweenSlices": decimal_string(voxels.step),
    }
    measures |= {keyword: header.pop(keyword) for keyword in measures if keyword in header}
    shared = item_of(
        PixelMeasuresSequence=[item_of(PixelSpacing=decimal_strings(voxels.spacing), **measures)],
        PlaneOrientationSequence=[item_of(ImageOrientationPatient=cosines_of(voxels))],
    )
    listed = item_of(
        SeriesInstanceUID=source.images[0].SeriesInstanceUID,
        ReferencedInstanceSequence=[reference_to(image) for image in source.images],
    )
    label_map = "1.2.840.10008.5.1.4.1.1.66.7"
    attributes = {
        **derived_from(source, "SEG", "Content"),
        **pixel_format(voxels, bits),
        "SOPClassUID": label_map if kind == "LABELMAP" else uid.SegmentationStorage,
        "SegmentationType": kind,
        "SegmentSequence": [_describe(segment) for segment in segments],
        "ReferencedSeriesSequence": [listed] if references else None,
        "NumberOfFrames": len(frames),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": per_frame,
    }
    if kind == "FRACTIONAL":
        attributes |= {"SegmentationFractionalType": "PROBABILITY", "MaximumFractionalValue": 255}
    data = _encode([pixels for *_, pixels in frames], bits, encoding)
    return instance_of(attributes | header, data, ENCODINGS[encoding])


def _frames(segments, kind, empty_frames):
    """Return the segment number (None in a label map), slice and pixels of each frame."""
    frames = [
        (s.number, index, plane * 255 if kind == "FRACTIONAL" and plane.dtype == bool else plane)
        for s in segments
        for index, plane in enumerate(s.mask, s.first_slice)
    ]
    if kind == "LABELMAP":
        planes = {}
        for number, index, plane in frames:
            planes[index] = np.where(plane, np.uint16(number), planes.get(index, np.uint16(0)))
        frames = [(None, index, plane) for index, plane in planes.items()]
    return [frame for frame in frames if empty_frames or frame[2].any()] or frames[:1]


def _describe(segment):
    return item_of(
        SegmentNumber=segment.number,
        SegmentLabel=segment.label,
        SegmentAlgorithmType=segment.algorithm,
        SegmentAlgorithmName=segment.algorithm_name,
        TrackingID=segment.label if segment.tracking_uid else None,
        TrackingUID=segment.tracking_uid,
        SegmentedPropertyCategoryCodeSequence=code_sequence(segment.category),
        SegmentedPropertyTypeCodeSequence=code_sequence(segment.type),
        AnatomicRegionSequence=code_sequence(segment.site),
    )


def _encode(frames, bits, encoding):
    def packed(pixels):
        if bits == 1:
            return np.packbits(pixels > 0, axis=None, bitorder="little").tobytes()
        return np.asarray(pixels, f"<u{bits // 8}").tobytes()

    if encoding == "deflated frames":
        return encapsulate([zlib.compress(packed(frame), wbits=-15) for frame in frames])
    if encoding == "rle of packed bits" and bits == 1:
        head = struct.pack("<16L", 1, 64, *[0] * 14)
        return encapsulate([head + _encode_row(list(packed(frame))) for frame in frames])
    if encoding.startswith(("rle", "jpeg")):
        return encapsulate([_compress(frame, max(bits, 8), encoding) for frame in frames])
    if encoding.startswith("frames padded"):
        unit = 2 if encoding.endswith("words") else 1
        data = b"".join(each + bytes(len(each) % unit) for each in map(packed, frames))
    else:
        data = packed(np.array(frames))
    data += bytes(len(data) % 2)
    swapped = encoding == "big endian" and bits == 16
    return np.frombuffer(data, "<u2").byteswap().tobytes() if swapped else data


def _compress(frame, bits, encoding):
    pixels = np.ascontiguousarray(frame, f"<u{bits // 8}")
    return get_encoder(ENCODINGS[encoding]).encode(
        pixels,
        encoding_plugin="pydicom" if encoding.startswith("rle") else "",
        rows=pixels.shape[0],
        columns=pixels.shape[1],
        number_of_frames=1,
        samples_per_pixel=1,
        photometric_interpretation="MONOCHROME2",
        pixel_representation=0,
        bits_allocated=bits,
        bits_stored=bits,
    )
