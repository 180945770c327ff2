"""Small series and outlines on them, written with plain pydicom and none of the product's code.

ct = series(StudyDate="20260406")
ball = Segment(sphere(ct.grid, 6.0), "Lesion 1", tracking_uid="2.25.1")
write(folder, ct, seg(ct, [ball], ContentTime="120000"))

Keywords in CamelCase set an attribute of the object, or remove it if they are None. Masks are
(slice, row, column). UIDs differ from call to call.
"""

import itertools
import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels.encoders.base import get_encoder
from pydicom.pixels.encoders.native import _encode_row

AXIAL = (1, 0, 0, 0, 1, 0)
CORONAL = (1, 0, 0, 0, 0, -1)
SAGITTAL = (0, 1, 0, 0, 0, -1)
PRONE = (-1, 0, 0, 0, -1, 0)
FEET_FIRST = (-1, 0, 0, 0, 1, 0)
OBLIQUE = (2 / 3, 2 / 3, -1 / 3, -1 / 3, 2 / 3, 2 / 3)

ABNORMAL = ("49755003", "SCT", "Morphologically Abnormal Structure")
ANATOMY = ("123037004", "SCT", "Anatomical Structure")
LESION = ("52988006", "SCT", "Lesion")
LIVER = ("10200004", "SCT", "Liver")
LYMPH_NODE = ("59441001", "SCT", "Lymph node")
TISSUE = ("85756007", "SCT", "Tissue")

ENCODINGS = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "big endian": uid.ExplicitVRBigEndian,
    "deflate": uid.DeflatedExplicitVRLittleEndian,
    "frames padded to bytes": uid.ExplicitVRLittleEndian,
    "frames padded to words": uid.ExplicitVRLittleEndian,
    "deflated frames": uid.UID("1.2.840.10008.1.2.8.1"),
    "rle": uid.RLELossless,
    "rle of packed bits": uid.RLELossless,
    "jpeg 2000": uid.JPEG2000Lossless,
    "jpeg-ls": uid.JPEGLSLossless,
}
_CLASSES = {
    ("CT", False): uid.CTImageStorage,
    ("CT", True): uid.EnhancedCTImageStorage,
    ("MR", False): uid.MRImageStorage,
    ("MR", True): uid.EnhancedMRImageStorage,
    ("PT", False): uid.PositronEmissionTomographyImageStorage,
}
_INHERITED = (
    *("SpecificCharacterSet", "PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate"),
    *("PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
    *("ReferringPhysicianName", "FrameOfReferenceUID"),
)
_numbers = itertools.count(1)


def new_uid():
    return f"2.25.{10**12 + next(_numbers)}"


@dataclass(frozen=True, eq=False)
class Voxels:
    """A grid: each slice's first pixel (n, 3), and the steps to the next row and column."""

    origins: np.ndarray
    down: np.ndarray
    across: np.ndarray
    rows: int
    columns: int

    @property
    def shape(self):
        return len(self.origins), self.rows, self.columns

    @property
    def normal(self):
        normal = np.cross(self.across, self.down)
        return normal / np.linalg.norm(normal)

    @property
    def spacing(self):
        return np.linalg.norm([self.down, self.across], axis=1)

    @property
    def step(self):
        """The median distance between slices, or None if there is one."""
        steps = np.abs(np.diff(self.origins @ self.normal))
        return float(np.median(steps)) if len(steps) else None

    @property
    def middle(self):
        return self.point(len(self.origins) // 2, (self.rows - 1) / 2, (self.columns - 1) / 2)

    def point(self, index, row, column):
        """Return where pixels lie. Rows and columns may be fractions, and all three arrays."""
        row, column = np.asarray(row)[..., None], np.asarray(column)[..., None]
        return self.origins[index] + row * self.down + column * self.across

    def centres(self):
        return self.point(*np.indices(self.shape, sparse=True))

    def moved(self, rotation=((1, 0, 0), (0, 1, 0), (0, 0, 1)), shift=(0, 0, 0)):
        turn = np.transpose(rotation)
        origins = self.origins @ turn + shift
        return replace(self, origins=origins, down=self.down @ turn, across=self.across @ turn)

    def viewed(self, view):
        """Return the grid of `view(mask)`, where `view` slices, flips or transposes an array."""
        at = [view(np.broadcast_to(i, self.shape)) for i in np.indices(self.shape, sparse=True)]
        origins, below, beside = (
            self.point(*(each[:, row, column] for each in at))
            for row, column in ((0, 0), (1, 0), (0, 1))
        )
        return Voxels(origins, below[0] - origins[0], beside[0] - origins[0], *at[0].shape[1:])


def grid(shape=(20, 40, 40), spacing=(1, 1), step=2, *, orientation=AXIAL, tilt=0, origin=None):
    """Return a grid. `step` may list every step along the normal; `tilt` shears it, in degrees."""
    across, down = np.reshape(orientation, (2, 3)).astype(float)
    heights = np.concatenate([[0], np.cumsum(np.broadcast_to(step, shape[0] - 1))])
    table = np.cross(across, down) + np.tan(np.radians(tilt)) * down
    origins = np.outer(heights, table) + ((0, 0, 0) if origin is None else origin)
    return Voxels(origins, down * spacing[0], across * spacing[1], *shape[1:])


def ellipsoid(voxels, radii, centre=None, axes=((1, 0, 0), (0, 1, 0), (0, 0, 1))):
    """Return the mask of the voxels whose centres lie in an ellipsoid, by default mid-grid."""
    offsets = voxels.centres() - (voxels.middle if centre is None else centre)
    return ((offsets @ np.transpose(axes) / radii) ** 2).sum(axis=-1) <= 1


def sphere(voxels, radius, centre=None):
    return ellipsoid(voxels, [radius] * 3, centre)


@dataclass(frozen=True, eq=False)
class Series:
    """Images, and for each slice of their grid its image and frame number (None if classic)."""

    grid: Voxels
    images: list
    slices: list

    @classmethod
    def of(cls, images):
        """Describe existing images, such as real ones, that make one stack."""
        frames = [
            (
                _attribute(image, number, "PlanePositionSequence", "ImagePositionPatient"),
                image,
                number,
            )
            for image in images
            for number in _frame_numbers(image)
        ]
        first = frames[0][1:]
        cosines = _attribute(*first, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = _attribute(*first, "PixelMeasuresSequence", "PixelSpacing")
        across, down = cosines.reshape(2, 3)
        frames.sort(key=lambda frame: frame[0] @ np.cross(across, down))
        origins, shape = np.array([f[0] for f in frames]), (images[0].Rows, images[0].Columns)
        voxels = Voxels(origins, down * spacing[0], across * spacing[1], *shape)
        return cls(voxels, list(images), [frame[1:] for frame in frames])


def _frame_numbers(image):
    per_frame = image.get("PerFrameFunctionalGroupsSequence")
    return range(1, len(per_frame) + 1) if per_frame else [None]


def _attribute(image, number, group, keyword):
    if number:
        own = image.PerFrameFunctionalGroupsSequence[number - 1]
        image = (own.get(group) or image.SharedFunctionalGroupsSequence[0].get(group))[0]
    return np.array(image.get(keyword), float)


def series(voxels=None, *, modality="CT", enhanced=False, pixels=None, like=None, **header):
    """Return a series. `like` is another whose patient, study and frame of reference it shares."""
    voxels = voxels or grid()
    common = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": _CLASSES[modality, enhanced],
        "Modality": modality,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientID": "P1",
        "PatientName": "Test^Patient",
        "PatientBirthDate": "19600101",
        "PatientSex": "F",
        "StudyInstanceUID": new_uid(),
        "StudyDate": "20260105",
        "StudyTime": "090000",
        "StudyID": "1",
        "AccessionNumber": "A1",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": new_uid(),
        "SeriesNumber": 2,
        "FrameOfReferenceUID": new_uid(),
        **(_inherited(like) if like else {}),
        **_pixel_format(voxels, 16),
    }
    pixels = np.zeros(voxels.shape, "<u2") if pixels is None else pixels.astype("<u2")
    measures = {"PixelSpacing": _decimals(voxels.spacing), "SliceThickness": _ds(voxels.step or 2)}
    measures |= {
        k: header.pop(k) for k in ("SliceThickness", "SpacingBetweenSlices") if k in header
    }
    if enhanced:
        frames = [_item(PlanePositionSequence=[_position(origin)]) for origin in voxels.origins]
        shared = _item(
            PixelMeasuresSequence=[_item(**measures)],
            PlaneOrientationSequence=[_item(ImageOrientationPatient=_cosines(voxels))],
        )
        own = {
            "NumberOfFrames": len(frames),
            "SharedFunctionalGroupsSequence": [shared],
            "PerFrameFunctionalGroupsSequence": frames,
        }
        image = _object(common | own | {"InstanceNumber": 1} | header, pixels.tobytes())
        return Series(voxels, [image], [(image, n + 1) for n in range(len(frames))])
    common |= measures | {"ImageOrientationPatient": _cosines(voxels)}
    images = [
        _object(
            common | {"ImagePositionPatient": _decimals(origin), "InstanceNumber": n + 1} | header,
            pixels[n].tobytes(),
        )
        for n, origin in enumerate(voxels.origins)
    ]
    return Series(voxels, images, [(image, None) for image in images])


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
        groups, origin = _item(), voxels.origins[index]
        if number:
            groups.SegmentIdentificationSequence = [_item(ReferencedSegmentNumber=number)]
        if positions:
            groups.PlanePositionSequence = [_position(origin)]
        if references and (images := _slice_at(source, origin, voxels.normal)):
            groups.DerivationImageSequence = [_item(SourceImageSequence=images)]
        per_frame.append(groups)
    measures = {"SliceThickness": _ds(voxels.step or 2), "SpacingBetweenSlices": _ds(voxels.step)}
    measures |= {keyword: header.pop(keyword) for keyword in measures if keyword in header}
    shared = _item(
        PixelMeasuresSequence=[_item(PixelSpacing=_decimals(voxels.spacing), **measures)],
        PlaneOrientationSequence=[_item(ImageOrientationPatient=_cosines(voxels))],
    )
    listed = _item(
        SeriesInstanceUID=source.images[0].SeriesInstanceUID,
        ReferencedInstanceSequence=[_reference(image) for image in source.images],
    )
    label_map = "1.2.840.10008.5.1.4.1.1.66.7"
    attributes = {
        **_derived(source, "SEG", "Content"),
        **_pixel_format(voxels, bits),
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
    return _object(attributes | header, data, ENCODINGS[encoding])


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
    return _item(
        SegmentNumber=segment.number,
        SegmentLabel=segment.label,
        SegmentAlgorithmType=segment.algorithm,
        SegmentAlgorithmName=segment.algorithm_name,
        TrackingID=segment.label if segment.tracking_uid else None,
        TrackingUID=segment.tracking_uid,
        SegmentedPropertyCategoryCodeSequence=_code(segment.category),
        SegmentedPropertyTypeCodeSequence=_code(segment.type),
        AnatomicRegionSequence=_code(segment.site),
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


@dataclass(frozen=True, eq=False)
class Roi:
    """One ROI. A contour is points (n, 3), or a pair of its geometric type and its points."""

    contours: list
    label: str = "GTV"
    type: str = "GTV"
    algorithm: str = "MANUAL"
    number: int | None = None


def circle(voxels, index, radius, centre=None, corners=72):
    """Return a polygon on a slice with the area of a circle, around a point or mid-grid."""
    centre = np.asarray(voxels.middle if centre is None else centre, float)
    centre = centre + (voxels.origins[index] - centre) @ voxels.normal * voxels.normal
    angles, wedge = np.arange(corners) * 2 * np.pi / corners, 2 * np.pi / corners
    plane = np.array([voxels.down, voxels.across]) / voxels.spacing[:, None]
    reach = radius * np.sqrt(wedge / np.sin(wedge))
    return centre + reach * np.column_stack([np.cos(angles), np.sin(angles)]) @ plane


def sphere_contours(voxels, radius, centre=None):
    """Return the circles in which the slices cut a sphere."""
    centre = voxels.middle if centre is None else centre
    squares = radius**2 - ((voxels.origins - centre) @ voxels.normal) ** 2
    return [circle(voxels, i, np.sqrt(squares[i]), centre) for i in np.flatnonzero(squares > 1e-6)]


def rtstruct(source, rois, *, references=True, decimals=4, encoding="implicit", **header):
    """Return an RT Structure Set. A contour refers to the slice that it lies on, if any."""
    rois = [rois] if isinstance(rois, Roi) else rois
    rois = [replace(roi, number=roi.number or n) for n, roi in enumerate(rois, 1)]
    first = source.images[0]
    frame_of_reference = header.pop("FrameOfReferenceUID", first.FrameOfReferenceUID)

    def contour(drawn):
        kind, points = drawn if isinstance(drawn[0], str) else ("CLOSED_PLANAR", drawn)
        images = references and _slice_at(source, np.mean(points, axis=0), source.grid.normal)
        return _item(
            ContourImageSequence=images or None,
            ContourGeometricType=kind,
            NumberOfContourPoints=len(points),
            ContourData=np.round(points, decimals).ravel().tolist(),
        )

    listed = _item(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=[_reference(image) for image in source.images],
    )
    studies = [_item(RTReferencedSeriesSequence=[listed])] if references else None
    attributes = {
        **_derived(source, "RTSTRUCT", "StructureSet"),
        "SOPClassUID": uid.RTStructureSetStorage,
        "FrameOfReferenceUID": frame_of_reference,
        "ReferencedFrameOfReferenceSequence": [
            _item(FrameOfReferenceUID=frame_of_reference, RTReferencedStudySequence=studies)
        ],
        "StructureSetROISequence": [
            _item(
                ROINumber=roi.number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=roi.label,
                ROIGenerationAlgorithm=roi.algorithm,
            )
            for roi in rois
        ],
        "ROIContourSequence": [
            _item(ReferencedROINumber=roi.number, ContourSequence=list(map(contour, roi.contours)))
            for roi in rois
        ],
        "RTROIObservationsSequence": [
            _item(ReferencedROINumber=roi.number, RTROIInterpretedType=roi.type) for roi in rois
        ],
    }
    return _object(attributes | header, None, ENCODINGS[encoding])


def write(folder, *objects):
    """Write series, data sets and lists of them into a folder, and return the folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for each in objects:
        if not isinstance(each, Dataset):
            write(folder, *(each.images if isinstance(each, Series) else each))
            continue
        syntax = each.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        if each.file_meta:
            each.file_meta.MediaStorageSOPInstanceUID = each.SOPInstanceUID
        pydicom.dcmwrite(
            Path(folder, f"{each.Modality}-{new_uid()}.dcm"),
            each,
            implicit_vr=syntax == uid.ImplicitVRLittleEndian,
            little_endian=syntax != uid.ExplicitVRBigEndian,
            force_encoding=True,
        )
    return Path(folder)


def _item(**attributes):
    item = Dataset()
    item.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return item


def _object(attributes, pixel_data, syntax=uid.ExplicitVRLittleEndian):
    dataset = _item(**{"SOPInstanceUID": new_uid(), **attributes})
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.TransferSyntaxUID = syntax
    if pixel_data is not None:
        dataset.add_new("PixelData", "OW" if dataset.BitsAllocated == 16 else "OB", pixel_data)
        dataset["PixelData"].is_undefined_length = syntax not in uid.UncompressedTransferSyntaxes
    return dataset


def _inherited(source):
    return {keyword: source.images[0].get(keyword) for keyword in _INHERITED}


def _derived(source, modality, made):
    return _inherited(source) | {
        "Modality": modality,
        "SeriesInstanceUID": new_uid(),
        "Manufacturer": "Synthetic",
        f"{made}Date": source.images[0].get("StudyDate"),
        f"{made}Time": "100000",
    }


def _pixel_format(voxels, bits):
    return {
        "Rows": voxels.rows,
        "Columns": voxels.columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
    }


def _slice_at(source, point, normal):
    distances = np.abs((source.grid.origins - point) @ normal)
    on_slice = abs(normal @ source.grid.normal) > 0.9999 and distances.min() < 0.1
    return [_reference(*source.slices[distances.argmin()])] if on_slice else []


def _reference(image, frame_number=None):
    return _item(
        ReferencedSOPClassUID=image.SOPClassUID,
        ReferencedSOPInstanceUID=image.SOPInstanceUID,
        ReferencedFrameNumber=frame_number,
    )


def _code(code):
    keywords = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
    return [_item(**dict(zip(keywords, code, strict=True)))] if code else None


def _position(origin):
    return _item(ImagePositionPatient=_decimals(origin))


def _cosines(voxels):
    return _decimals([*voxels.across / voxels.spacing[1], *voxels.down / voxels.spacing[0]])


def _decimals(values):
    return [_ds(value) for value in values]


def _ds(value):
    return None if value is None else f"{value:.9f}"[:16]
