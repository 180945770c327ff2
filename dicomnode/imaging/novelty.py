"""Tell whether the place of a lesion was surely scanned before, and showed nothing."""

import numpy as np

from dicomnode.imaging.grid import Grid
from dicomnode.imaging.shapes import Shape
from dicomnode.imaging.sketch import Toned
from dicomnode.imaging.volume import covers

BESIDE_MM = 8.0
"""A lesion this near to another, beyond the error of its place, may be a piece of that one."""
_AXES = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


def was_scanned(place: Shape, error_mm: float, grid: Grid, image: Toned) -> bool:
    """Tell whether a scan holds all of a shape, and its centre wherever that may truly be."""
    around_mm = place.centre_mm + 2 * error_mm * _AXES
    return bool(
        covers(grid, around_mm).all()
        and covers(grid, place.points_mm).mean() > 0.95
        and np.isfinite(image.at(around_mm)).all()
    )


def was_visible(place: Shape, lesion: Shape, images: tuple[Toned, Toned]) -> bool:
    """Tell whether the earlier image already shows, at `place`, what the later shows as `lesion`.

    A lesion that nobody outlined on the earlier scan is not new.
    """
    contrasts = []
    for shape, image in zip((place, lesion), images, strict=True):
        offsets = shape.offsets_mm[:300]
        directions = offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)
        points = np.array([0.6 * offsets, directions * (shape.reach_mm + 4)]) + shape.centre_mm
        inside, around = (each[np.isfinite(each)] for each in image.at(points))
        if not len(inside) or not len(around):
            return False
        middle = np.median(around)
        contrasts.append((np.median(inside) - middle, np.median(abs(around - middle))))
    (before, _), (now, scatter) = contrasts
    return bool(abs(now) > 2 * scatter + 0.01 and before / now > 0.5)
