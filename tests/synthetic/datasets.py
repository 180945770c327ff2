"""The items and attributes that all kinds of object are made of."""

import itertools

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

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
_INHERITED = (
    *("SpecificCharacterSet", "PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate"),
    *("PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
    *("ReferringPhysicianName", "FrameOfReferenceUID"),
)
_numbers = itertools.count(1)


def new_uid():
    return f"2.25.{10**12 + next(_numbers)}"


def item_of(**attributes):
    item = Dataset()
    item.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return item


def instance_of(attributes, pixel_data, syntax=uid.ExplicitVRLittleEndian):
    dataset = item_of(**{"SOPInstanceUID": new_uid(), **attributes})
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.TransferSyntaxUID = syntax
    if pixel_data is not None:
        dataset.add_new("PixelData", "OW" if dataset.BitsAllocated == 16 else "OB", pixel_data)
        dataset["PixelData"].is_undefined_length = syntax not in uid.UncompressedTransferSyntaxes
    return dataset


def inherited_from(source):
    return {keyword: source.images[0].get(keyword) for keyword in _INHERITED}


def derived_from(source, modality, made):
    return inherited_from(source) | {
        "Modality": modality,
        "SeriesInstanceUID": new_uid(),
        "Manufacturer": "Synthetic",
        f"{made}Date": source.images[0].get("StudyDate"),
        f"{made}Time": "100000",
    }


def pixel_format(voxels, bits):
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


def slice_at(source, point, normal):
    distances = np.abs((source.grid.origins - point) @ normal)
    on_slice = abs(normal @ source.grid.normal) > 0.9999 and distances.min() < 0.1
    return [reference_to(*source.slices[distances.argmin()])] if on_slice else []


def reference_to(image, frame_number=None):
    return item_of(
        ReferencedSOPClassUID=image.SOPClassUID,
        ReferencedSOPInstanceUID=image.SOPInstanceUID,
        ReferencedFrameNumber=frame_number,
    )


def code_sequence(code):
    keywords = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
    return [item_of(**dict(zip(keywords, code, strict=True)))] if code else None


def plane_position(origin):
    return item_of(ImagePositionPatient=decimal_strings(origin))


def cosines_of(voxels):
    return decimal_strings([*voxels.across / voxels.spacing[1], *voxels.down / voxels.spacing[0]])


def decimal_strings(values):
    return [decimal_string(value) for value in values]


def decimal_string(value):
    return None if value is None else f"{value:.9f}"[:16]
