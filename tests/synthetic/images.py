"""Series of classic or enhanced images."""

from dataclasses import dataclass

import numpy as np
from pydicom import uid

from tests.synthetic.datasets import (
    cosines_of,
    decimal_string,
    decimal_strings,
    inherited_from,
    instance_of,
    item_of,
    new_uid,
    pixel_format,
    plane_position,
)
from tests.synthetic.grids import Voxels, grid

_CLASSES = {
    ("CT", False): uid.CTImageStorage,
    ("CT", True): uid.EnhancedCTImageStorage,
    ("MR", False): uid.MRImageStorage,
    ("MR", True): uid.EnhancedMRImageStorage,
    ("PT", False): uid.PositronEmissionTomographyImageStorage,
}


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
        **(inherited_from(like) if like else {}),
        **pixel_format(voxels, 16),
    }
    pixels = np.zeros(voxels.shape, "<u2") if pixels is None else pixels.astype("<u2")
    measures = {
        "PixelSpacing": decimal_strings(voxels.spacing),
        "SliceThickness": decimal_string(voxels.step or 2),
    }
    measures |= {
        k: header.pop(k) for k in ("SliceThickness", "SpacingBetweenSlices") if k in header
    }
    if enhanced:
        frames = [
            item_of(PlanePositionSequence=[plane_position(origin)]) for origin in voxels.origins
        ]
        shared = item_of(
            PixelMeasuresSequence=[item_of(**measures)],
            PlaneOrientationSequence=[item_of(ImageOrientationPatient=cosines_of(voxels))],
        )
        own = {
            "NumberOfFrames": len(frames),
            "SharedFunctionalGroupsSequence": [shared],
            "PerFrameFunctionalGroupsSequence": frames,
        }
        image = instance_of(common | own | {"InstanceNumber": 1} | header, pixels.tobytes())
        return Series(voxels, [image], [(image, n + 1) for n in range(len(frames))])
    common |= measures | {"ImageOrientationPatient": cosines_of(voxels)}
    images = [
        instance_of(
            common
            | {"ImagePositionPatient": decimal_strings(origin), "InstanceNumber": n + 1}
            | header,
            pixels[n].tobytes(),
        )
        for n, origin in enumerate(voxels.origins)
    ]
    return Series(voxels, images, [(image, None) for image in images])
