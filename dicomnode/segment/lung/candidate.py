"""One attempt at a nodule: threshold a window, and take off the chest wall and the vessels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from dicomnode.imaging.grid import Floats
from dicomnode.imaging.volume import Values
from dicomnode.segment.lung.morphology import (
    bounds_of,
    depth_in,
    distance_to,
    piece_at,
    reached_from_outside,
)
from dicomnode.segment.lung.window import Mask, Window

EDGE_SHARE = 0.36
WALL_RADIUS_MM = 40.0
WALL_K = 0.0
OPENING = 0.6
REGROW = 0.2
REGROW_MM = 0.7
BESIDE_MM = 3.0
CORE = 0.5
SOLID_HU = 50
FLOOR_HU = -1000


@dataclass(frozen=True, slots=True)
class Levels:
    """The attenuation of a nodule and of the lung around it."""

    lung_hu: float
    nodule_hu: float

    @property
    def contrast_hu(self) -> float:
        """How much denser the nodule is."""
        return self.nodule_hu - self.lung_hu

    @property
    def edge_hu(self) -> float:
        """The threshold."""
        return self.lung_hu + EDGE_SHARE * (min(self.nodule_hu, SOLID_HU) - self.lung_hu)


@dataclass(frozen=True, eq=False)
class Candidate:
    window: Window
    values: Values
    levels: Levels
    lung: Mask
    wall: Mask
    reach: Values
    mask: Mask
    depth_mm: Values
    centre_mm: Floats
    radius_mm: float

    @cached_property
    def volume_mm3(self) -> float:
        return np.count_nonzero(self.mask) * self.window.step_mm**3

    @cached_property
    def bounds_mm(self) -> Floats:
        box = bounds_of(self.mask)
        return np.array([t[s][[0, -1]] for t, s in zip(self.window.ticks_mm, box, strict=True)]).T

    @cached_property
    def away_mm(self) -> Values:
        step = self.window.step_mm
        return distance_to(self.mask, 6 / step) * step

    def measured_levels(self) -> Levels:
        core = self.values[self.mask & (self.depth_mm >= CORE * self.radius_mm)]
        around = self.values[self.lung & (self.away_mm > 2) & (self.away_mm < 6)]
        lung_hu = float(np.median(around)) if around.size else self.levels.lung_hu
        return Levels(lung_hu, float(np.quantile(core, 0.75)))

    def shares(self) -> Values:
        box = bounds_of(self.mask, 2)
        values = self.values[box]
        slope = np.sqrt(sum(each**2 for each in np.gradient(values))) + 1
        inside = np.clip(0.5 + (values - self.levels.edge_hu) / slope, 0, 1)
        inside[~self.lung[box] & (values < self.levels.edge_hu) & (inside == 0)] = 1
        shares = np.zeros_like(self.values)
        near = self.away_mm[box] < 1.1 * self.window.step_mm
        shares[box] = inside * self.reach[box] * (self.mask[box] | self.lung[box] & near)
        return shares


def isolate(window: Window, point_mm: Floats, levels: Levels, size_mm: float) -> Candidate | None:
    step, values = window.step_mm, window.values
    if levels.contrast_hu < 500:
        values = ndimage.gaussian_filter(values, 0.6 / step)
    distances = window.distances_mm(point_mm)
    labels, count = ndimage.label(values < levels.edge_hu)
    if not count:
        return None
    votes = np.bincount(labels.ravel(), 1 / (distances.ravel() + 3) ** 2)
    lung = labels == 1 + votes[1:].argmax()
    wall = reached_from_outside(lung, (WALL_RADIUS_MM + WALL_K * size_mm) / step) & ~lung
    dense = ~(lung | wall)
    depth = (depth_in(dense, 20) - 0.5) * step
    gap = distances - depth
    score = np.where(
        dense & (gap < BESIDE_MM), depth - 0.5 * np.maximum(gap, 0) - 0.01 * distances, -9
    )
    centre = np.unravel_index(score.argmax(), score.shape)
    if score[centre] == -9:
        return None
    core = piece_at(depth >= OPENING * depth[centre], centre)
    radius = float(depth[core].max())
    if radius > depth[centre]:
        centre = np.unravel_index((depth * core).argmax(), score.shape)
        core = piece_at(depth >= OPENING * radius, centre)
    back = ((OPENING + REGROW) * radius + REGROW_MM) / step
    reach = np.clip(back + 0.5 - distance_to(core, back + 1), 0, 1)
    mask = piece_at(dense & (reach > 0), centre)
    deep = np.argwhere(mask & (depth >= 0.9 * radius))
    middle = deep[((deep - deep.mean(0)) ** 2).sum(1).argmin()]
    return Candidate(
        window,
        values,
        levels,
        lung,
        wall,
        reach,
        mask,
        depth,
        window.position_mm(tuple(middle)),
        radius,
    )
