"""Decide how thick a slab each plane of an outline stands for.

Slice Thickness is the last resort: it is the width of the beam, often unlike the step between
slices, and often zero or absent.
"""

import numpy as np

from dicomnode.imaging.grid import SAME_PLANE_MM, Floats, Grid, Slabs
from dicomnode.read.errors import UnreadableError, attribute_name
from dicomnode.read.outlines import Drawing


def distinct(heights_mm: Floats) -> Floats:
    """Return the planes at these offsets, each once, in rising order."""
    ordered = np.sort(heights_mm)
    return ordered[np.diff(ordered, prepend=-np.inf) > 2 * SAME_PLANE_MM]


def slabs_for(
    own_mm: Floats, all_mm: Floats, drawing: Drawing, grid: Grid | None, images_missing: bool
) -> Slabs:
    """Return slabs that include one for each of an outline's planes.

    `own_mm` are those planes and `all_mm` the planes of the whole object, as offsets along one
    normal. `grid` is that of the images, if they are at hand and have this normal.
    """
    if grid is None:
        return _without_images(all_mm, drawing)
    planes_mm = all_mm if drawing.voxels else own_mm
    off_slices = planes_mm[~grid.on_slices(planes_mm)]
    between_slices = not images_missing and (grid.slabs.holding(off_slices) >= 0).any()
    if between_slices or _is_coarser(planes_mm, drawing, grid):
        if len(planes_mm) == 1 and not drawing.voxels:
            return Slabs.even(planes_mm, grid.step_mm)
        return _without_images(planes_mm, drawing)
    if not len(off_slices):
        return grid.slabs
    # Where slices are missing, the outlines still say where they were.
    return Slabs.between_midpoints(np.sort(np.concatenate([grid.slabs.offsets_mm, off_slices])))


def _is_coarser(planes_mm: Floats, drawing: Drawing, grid: Grid) -> bool:
    """Tell whether the planes are a regular grid of their own, on every second slice or so."""
    steps = np.diff(planes_mm)
    if not len(steps) or np.diff(grid.slabs.nearest(planes_mm)).min() < 2:
        return False
    if drawing.voxels:
        stated_mm = drawing.spacing_mm or drawing.thickness_mm or 0.0
        return bool(abs(steps.min() - stated_mm) < 0.05 * stated_mm)
    return len(steps) > 1 and bool(np.ptp(steps) < 0.1 * steps.min())


def _without_images(planes_mm: Floats, drawing: Drawing) -> Slabs:
    steps = np.diff(planes_mm)
    if drawing.spacing_mm and _are_multiples(steps, drawing.spacing_mm):
        return Slabs.even(planes_mm, drawing.spacing_mm)
    # Frames much further apart than they are thick are not neighbours.
    if drawing.thickness_mm and (steps > 2.5 * drawing.thickness_mm).all():
        return Slabs.even(planes_mm, drawing.thickness_mm)
    if not len(steps):
        raise UnreadableError(
            "The outlines lie on one plane, and neither their images nor "
            f"{attribute_name('SpacingBetweenSlices')} gives the step between slices."
        )
    neighbours = steps[steps < 1.1 * steps.min()]
    # A voxel grid leaves out its empty frames, so a double step is no thicker slice.
    if drawing.voxels and 2 * len(neighbours) >= len(steps):
        step_mm = float(neighbours.mean())
        if _are_multiples(steps, step_mm):
            return Slabs.even(planes_mm, step_mm)
    return Slabs.between_midpoints(planes_mm)


def _are_multiples(steps_mm: Floats, step_mm: float) -> bool:
    counts = np.maximum(np.round(steps_mm / step_mm), 1)
    return bool((np.abs(steps_mm / step_mm - counts) <= 0.05 + 0.005 * counts).all())
