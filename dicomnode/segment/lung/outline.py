"""Outline the lung nodule at a point."""

import numpy as np

from dicomnode.imaging.grid import Floats, Point
from dicomnode.imaging.region import Region
from dicomnode.imaging.volume import Volume, covers
from dicomnode.segment.errors import NotAssessedError
from dicomnode.segment.lung.candidate import Candidate, Levels, isolate
from dicomnode.segment.lung.window import Window, scan_axes

MARGIN_MM = 10.0
MARGIN_Z_MM = 6.0
STEP = 0.6


def outline_nodule(volume: Volume, seed_mm: Point) -> Region:
    """Return the nodule at a point of a CT, on the scan's grid, or raise `NotAssessedError`."""
    found = find(volume, seed_mm)
    return found.window.region(found.shares())


def find(volume: Volume, seed_mm: Point) -> Candidate:
    if not covers(volume.grid, np.array([seed_mm]))[0]:
        raise NotAssessedError("the point lies outside the scan")
    seed = scan_axes(volume.grid) @ (seed_mm - volume.grid.origins_mm[0])
    found = _first(volume, seed)
    for _ in range(5):
        low, high = found.bounds_mm
        margin = np.array([MARGIN_Z_MM, MARGIN_MM, MARGIN_MM])
        size = float(np.prod(high - low + 1)) ** (1 / 3)
        step = STEP if size < 13 else STEP * 4 / 3 if size < 24 else STEP * 2
        window = Window.of(volume, low - margin, high + margin, step)
        again = isolate(window, found.centre_mm, found.measured_levels(), found.radius_mm)
        if again is None:
            raise NotAssessedError("no nodule stands out from the lung at the point")
        settled = abs(again.volume_mm3 / found.volume_mm3 - 1) < 0.01
        found = again
        if settled:
            break
    return found


def _first(volume: Volume, seed: Floats) -> Candidate:
    for half, step in ((18, 0.8), (40, 1.6)):
        window = Window.of(volume, seed - half, seed + half, step)
        air = window.values[window.values < -450]
        if air.size < 20:
            continue
        near = window.values[window.distances_mm(seed) < 2.5]
        levels = Levels(float(np.quantile(air, 0.4)), float(np.quantile(near, 0.9)))
        if levels.contrast_hu < 80:
            raise NotAssessedError("there is only lung at the point")
        if found := isolate(window, seed, levels, 5):
            return found
    raise NotAssessedError("no nodule stands out from the lung at the point")
