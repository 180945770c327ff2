"""Outline an enhancing tumour as fractions of voxels, from a box or from points that hint at it."""

from dataclasses import dataclass

import numpy as np

from dicomnode.imaging.grid import GAP_FACTOR, Floats, Grid
from dicomnode.imaging.polygons import FULL
from dicomnode.imaging.region import Region
from dicomnode.imaging.volume import Volume
from dicomnode.segment.errors import NotAssessedError
from dicomnode.segment.mixture.fitting import RUNS_ON, fractions
from dicomnode.segment.mixture.masses import NO_TUMOUR, bright_masses, chosen_masses
from dicomnode.segment.mixture.voxels import (
    Mask,
    Window,
    faces,
    filled,
    part_of,
    positions_mm,
    spacing_mm,
    window_of,
)

MOST_VOXELS = 16_000_000
MARGINS_MM = 12.0, 24.0, 40.0, 60.0
"""How far from the points `tumour_at` looks, in turn."""
_SURROUNDINGS_MM, _SURROUNDINGS_VOXELS = 5.0, 3
_MOST_CUT = 0.03
"""The share of the tumour that may lie outside the box."""
_NEAR_MM = 3.0


@dataclass(frozen=True, eq=False)
class _Box:
    """Part of a scan. `edge` marks the voxels with which the scan itself ends."""

    grid: Grid
    values: Floats
    edge: Mask

    def window_for(self, points_mm: Floats) -> Window:
        """Return the voxels that `Volume.around` would."""
        part, _ = Volume.of_array(self.grid, "MR", self.values).around(points_mm)
        start = np.rint(self.grid.locate(part.origins_mm[0])).astype(int)
        return tuple(map(slice, start, start + np.array([len(part), part.rows, part.columns])))

    def off_centre(self, window: Window, more_mm: float = 0.0) -> Floats:
        """Return squared distances from the middle of a window, whose faces are at 1."""
        axes = (
            (np.arange(size) - (span.start + span.stop - 1) / 2)
            / ((span.stop - span.start) / 2 + more_mm / mm)
            for size, span, mm in zip(self.values.shape, window, spacing_mm(self.grid), strict=True)
        )
        return np.asarray(sum(np.ix_(*(axis**2 for axis in axes))))


def tumour_fraction(volume: Volume, points_mm: Floats, *, fill_holes: bool = True) -> Region:
    """Return each voxel's share of tumour in the smallest box that holds points (n, 3).

    Holes are filled unless told otherwise: a centre that stops enhancing is not shrinkage.
    Raises `NotAssessedError`, with the reason, where the method cannot be trusted.
    """
    box = _read(volume, points_mm, 2 * _surroundings_mm(volume.grid))
    window, asked = box.window_for(points_mm), np.zeros(box.values.shape, bool)
    asked[window] = True
    main, bright = bright_masses(box.values, box.off_centre(window), asked)
    shares = np.zeros(asked.shape)
    for mass in chosen_masses(main, bright, asked):
        _check_whole(box, mass, f"the box cuts the tumour, or {RUNS_ON}")
        part, own = _fit(box, mass, fill_holes=fill_holes)
        if own[~asked[part]].sum() > _MOST_CUT * own.sum():
            raise NotAssessedError(f"the box cuts the tumour, or {RUNS_ON}")
        shares[part] = np.maximum(shares[part], own)
    return _region(box.grid, shares * asked)


def tumour_at(volume: Volume, points_mm: Floats, *, fill_holes: bool = True) -> Region:
    """Return the shares of the one tumour at the middle of points (n, 3), however far it reaches.

    Raises `NotAssessedError`, with the reason, where the method cannot be trusted.
    """
    *nearer, furthest = MARGINS_MM
    for margin_mm in nearer:
        try:
            return _tumour_within(volume, points_mm, margin_mm, fill_holes=fill_holes)
        except NotAssessedError:
            continue
    return _tumour_within(volume, points_mm, furthest, fill_holes=fill_holes)


def _tumour_within(
    volume: Volume, points_mm: Floats, margin_mm: float, *, fill_holes: bool
) -> Region:
    box = _read(volume, points_mm, margin_mm)
    window = box.window_for(points_mm)
    off_centre = box.off_centre(window, margin_mm / 4)
    mass, _ = bright_masses(box.values, off_centre, off_centre <= 1.5)
    if not (filled(mass) & (box.off_centre(window, _NEAR_MM) <= 1)).any():
        raise NotAssessedError(NO_TUMOUR)
    _check_whole(box, mass, RUNS_ON)
    # Starting again from the mass makes the result the same for any points that find it.
    ends = np.array([[span.start, span.stop - 1] for span in window_of(mass)]).T
    ends_mm = positions_mm(box.grid, ends)
    box = _read(volume, ends_mm, 2 * _surroundings_mm(volume.grid))
    off_centre = box.off_centre(window := box.window_for(ends_mm))
    within = np.zeros(box.values.shape, bool)
    within[window] = True
    mass, _ = bright_masses(box.values, off_centre, within)
    _check_whole(box, mass, RUNS_ON)
    part, shares = _fit(box, mass, fill_holes=fill_holes)
    return _region(part_of(box.grid, part), shares)


def _surroundings_mm(grid: Grid) -> float:
    return max(
        _SURROUNDINGS_MM,
        _SURROUNDINGS_VOXELS * max(grid.lattice.spacing_mm),
        grid.step_mm * (len(grid) > 1),
    )


def _read(volume: Volume, points_mm: Floats, margin_mm: float) -> _Box:
    """Return the box around points, and a margin, once it is known to be fit for the method."""
    scan = volume.grid
    if not len(points_mm) or not np.isfinite(points_mm).all():
        raise NotAssessedError("its place is not given by finite coordinates")
    sizes, voxel_mm = np.array([len(scan), scan.rows, scan.columns]), spacing_mm(scan)
    relative = points_mm - scan.origins_mm[scan.slabs.nearest(points_mm @ scan.lattice.normal)]
    heights = points_mm @ scan.lattice.normal - scan.slabs.offsets_mm[0]
    at = np.column_stack([heights / voxel_mm[0], scan.lattice.to_pixels(relative)])
    last = np.array([np.ptp(scan.slabs.offsets_mm) / voxel_mm[0], *sizes[1:] - 1])
    if (at.max(axis=0) < -0.51).any() or (at.min(axis=0) > last + 0.51).any():
        raise NotAssessedError("its place lies outside the scan")
    margin = margin_mm / voxel_mm
    spans = np.minimum(at.max(axis=0) + margin, last) - np.maximum(at.min(axis=0) - margin, 0)
    if np.prod(spans + 1) > MOST_VOXELS:
        raise NotAssessedError(f"the box to search has more than {MOST_VOXELS:,} voxels")
    grid, values = volume.around(points_mm, margin_mm)
    if not np.isfinite(values).all():
        raise NotAssessedError("the scan has voxels without a value there")
    if min(values.shape[1:]) < 3 or values.min() == values.max():
        raise NotAssessedError(NO_TUMOUR)
    start = np.rint(scan.locate(grid.origins_mm[0]))
    edge = np.zeros(values.shape, bool)
    for axis in np.flatnonzero(sizes > 1):
        planes = np.moveaxis(edge, axis, 0)
        planes[0] |= start[axis] == 0
        planes[-1] |= start[axis] + len(planes) == sizes[axis]
    gaps = np.flatnonzero(np.diff(grid.slabs.offsets_mm) > GAP_FACTOR * scan.step_mm)
    edge[gaps] = edge[gaps + 1] = True
    return _Box(grid, (values - values.min()) / np.float64(np.ptp(values)), edge)


def _check_whole(box: _Box, mass: Mask, reason: str) -> None:
    if (mass & faces(mass.shape) & ~box.edge).any():
        raise NotAssessedError(reason)
    if (mass & box.edge).any():
        raise NotAssessedError(
            "the bright tissue there reaches the edge of the scan, or a gap in it"
        )


def _fit(box: _Box, mass: Mask, *, fill_holes: bool) -> tuple[Window, Floats]:
    voxel_mm = spacing_mm(box.grid)
    part = window_of(mass, np.maximum(np.ceil(_SURROUNDINGS_MM / voxel_mm), _SURROUNDINGS_VOXELS))
    return part, fractions(box.values[part], voxel_mm, mass[part], fill_holes=fill_holes)


def _region(grid: Grid, shares: Floats) -> Region:
    return Region.on_grid(grid, np.rint(shares * FULL).astype(np.uint8), FULL)
