"""RT Structure Sets, and contours for them."""

from dataclasses import dataclass, replace

import numpy as np
from pydicom import uid

from tests.synthetic.datasets import (
    ENCODINGS,
    derived_from,
    instance_of,
    item_of,
    reference_to,
    slice_at,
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
        images = references and slice_at(source, np.mean(points, axis=0), source.grid.normal)
        return item_of(
            ContourImageSequence=images or None,
            ContourGeometricType=kind,
            NumberOfContourPoints=len(points),
            ContourData=np.round(points, decimals).ravel().tolist(),
        )

    listed = item_of(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=[reference_to(image) for image in source.images],
    )
    studies = [item_of(RTReferencedSeriesSequence=[listed])] if references else None
    attributes = {
        **derived_from(source, "RTSTRUCT", "StructureSet"),
        "SOPClassUID": uid.RTStructureSetStorage,
        "FrameOfReferenceUID": frame_of_reference,
        "ReferencedFrameOfReferenceSequence": [
            item_of(FrameOfReferenceUID=frame_of_reference, RTReferencedStudySequence=studies)
        ],
        "StructureSetROISequence": [
            item_of(
                ROINumber=roi.number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=roi.label,
                ROIGenerationAlgorithm=roi.algorithm,
            )
            for roi in rois
        ],
        "ROIContourSequence": [
            item_of(
                ReferencedROINumber=roi.number, ContourSequence=list(map(contour, roi.contours))
            )
            for roi in rois
        ],
        "RTROIObservationsSequence": [
            item_of(ReferencedROINumber=roi.number, RTROIInterpretedType=roi.type) for roi in rois
        ],
    }
    return instance_of(attributes | header, None, ENCODINGS[encoding])
