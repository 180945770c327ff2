"""Carry a region onto the grid of the images, where it is shown and written."""

import numpy as np

from dicomnode.imaging.grid import Grid
from dicomnode.imaging.region import Patch, Region, Section


def place(region: Region, grid: Grid) -> Region:
    """Return the binary region made of the grid's voxels whose centres lie in this one.

    A region too thin to hold any centre gets the voxel at its centroid. One that lies outside
    the grid gives an empty region.
    """
    lattice, slabs = grid.lattice, grid.slabs
    corners = region.corners_mm()
    heights, flat = corners @ lattice.normal, lattice.to_pixels(corners)
    lowest, highest = flat.min(axis=1), flat.max(axis=1)
    firsts = np.searchsorted(slabs.offsets_mm, heights.min(axis=1) - 1e-3)
    lasts = np.searchsorted(slabs.offsets_mm, heights.max(axis=1) + 1e-3)
    patches = {}
    for index in range(firsts.min(), lasts.max()):
        if not (cutting := (firsts <= index) & (index < lasts)).any():
            continue
        shift = lattice.to_pixels(grid.origins_mm[index])
        start = np.maximum(np.floor(lowest[cutting].min(axis=0) - shift), 0)
        stop = np.ceil(highest[cutting].max(axis=0) - shift) + 1
        stop = np.minimum(stop, (grid.rows, grid.columns))
        if (stop <= start).any():
            continue
        shape = (stop - start).astype(int)
        origin = grid.origins_mm[index] + start @ lattice.steps_mm
        centres = np.indices(shape, dtype=float).reshape(2, -1).T @ lattice.steps_mm + origin
        inside = region.contains(centres).reshape(shape).view(np.uint8)
        if patch := Patch.crop(inside, origin, lattice):
            patches[index] = patch
    sections = (
        Section(patch, float(slabs.below_mm[index]), float(slabs.above_mm[index]))
        for index, patch in (patches or _voxel_at_centroid(region, grid)).items()
    )
    return Region(lattice, tuple(sections))


def corner_on_grid(section: Section, grid: Grid) -> tuple[int, int, int]:
    """Return the slice, row and column of the first pixel of a section that `place` made."""
    index, row, column = grid.locate(section.patch.origin_mm)
    return index, round(row), round(column)


def _voxel_at_centroid(region: Region, grid: Grid) -> dict[int, Patch]:
    index, *at = grid.locate(region.centroid_mm)
    pixel = np.round(at)
    height = np.array([region.centroid_mm]) @ grid.lattice.normal
    on_slice = (pixel >= 0).all() and (pixel < (grid.rows, grid.columns)).all()
    if not on_slice or grid.slabs.holding(height)[0] < 0:
        return {}
    origin = grid.origins_mm[index] + pixel @ grid.lattice.steps_mm
    patch = Patch.crop(np.ones((1, 1), np.uint8), origin, grid.lattice)
    return {index: patch} if patch else {}
