"""Small series and outlines on them, written with plain pydicom and none of the product's code.

ct = series(StudyDate="20260406")
ball = Segment(sphere(ct.grid, 6.0), "Lesion 1", tracking_uid="2.25.1")
write(folder, ct, seg(ct, [ball], ContentTime="120000"))

Keywords in CamelCase set an attribute of the object, or remove it if they are None. Masks are
(slice, row, column). UIDs differ from call to call.
"""

from tests.synthetic.datasets import ENCODINGS, new_uid
from tests.synthetic.files import write
from tests.synthetic.grids import (
    AXIAL,
    CORONAL,
    FEET_FIRST,
    OBLIQUE,
    PRONE,
    SAGITTAL,
    Voxels,
    ellipsoid,
    grid,
    sphere,
)
from tests.synthetic.images import Series, series
from tests.synthetic.rtstructs import Roi, circle, rtstruct, sphere_contours
from tests.synthetic.segs import ABNORMAL, ANATOMY, LESION, LIVER, LYMPH_NODE, TISSUE, Segment, seg

__all__ = [
    "ABNORMAL",
    "ANATOMY",
    "AXIAL",
    "CORONAL",
    "ENCODINGS",
    "FEET_FIRST",
    "LESION",
    "LIVER",
    "LYMPH_NODE",
    "OBLIQUE",
    "PRONE",
    "SAGITTAL",
    "TISSUE",
    "Roi",
    "Segment",
    "Series",
    "Voxels",
    "circle",
    "ellipsoid",
    "grid",
    "new_uid",
    "rtstruct",
    "seg",
    "series",
    "sphere",
    "sphere_contours",
    "write",
]
