"""Lay an earlier tumour over a later one, to show where it grew and shrank."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from dicomnode.imaging.grid import Floats, Grid
from dicomnode.imaging.placing import corner_on_grid
from dicomnode.imaging.polygons import FULL
from dicomnode.imaging.region import Region
from dicomnode.imaging.volume import Volume
from dicomnode.imaging.warp import Warp
from dicomnode.segment.errors import NotAssessedError
from dicomnode.segment.mixture.voxels import blurred, grown, positions_mm, spacing_mm

_AROUND_MM = 25.0
_SCHEDULE = ((4.0, 1200), (2.0, 2000), (1.0, 4000))
"""The blur in mm and the number of points of each round."""
_LEAST_LIKENESS = 0.7


@dataclass(frozen=True, slots=True)
class GrowthMap:
    """Both fractions on the later scan's grid, and the correlation of the aligned anatomy."""

    earlier: Region
    later: Region
    likeness: float


def growth_map(
    earlier: Volume, earlier_fraction: Region, later: Volume, later_fraction: Region
) -> GrowthMap:
    """Align two scans rigidly on the anatomy around a tumour, and carry the earlier one over.

    The tumour gives only the starting point, since aligning on it would hide growth to one side.
    Raises `NotAssessedError` where the anatomy does not settle the alignment.
    """
    first, second = _Scene.of(earlier, earlier_fraction), _Scene.of(later, later_fraction)
    pivot_mm, target_mm = (
        np.array(each.centroid_mm) for each in (later_fraction, earlier_fraction)
    )
    # A single slice can only slide and turn in its plane.
    lattice = later.grid.lattice
    axes = np.array([*lattice.steps_mm / np.array(lattice.spacing_mm)[:, None], lattice.normal])
    free = np.kron(np.eye(2), axes)[[0, 1, 5] if len(later.grid) == 1 else slice(None)]

    def warp_of(moves: Floats) -> Warp:
        shift_mm, turn_mm = (moves @ free).reshape(2, 3)
        rotation = Rotation.from_rotvec(turn_mm / _AROUND_MM).as_matrix()
        return Warp(target_mm + shift_mm - rotation @ pivot_mm, rotation)

    moves, likeness = np.zeros(len(free)), 0.0
    for blur_mm, count in _SCHEDULE:
        moving, fixed = first.anatomy(blur_mm), second.anatomy(blur_mm)
        points_mm = second.landmarks_mm(fixed, count)
        tones = fixed.sample(points_mm)

        def misses(
            moves: Floats, points_mm: Floats = points_mm, tones=tones, moving=moving
        ) -> Floats:
            return _differences(tones, moving.sample(warp_of(moves).rigid(points_mm)))

        def slopes(moves: Floats, step_mm: float = blur_mm / 4) -> Floats:
            steps = step_mm * np.eye(len(moves))
            return np.transpose([misses(moves + s) - misses(moves - s) for s in steps]) / (
                2 * step_mm
            )

        moves = least_squares(
            misses, moves, slopes, loss="soft_l1", f_scale=0.5, max_nfev=15, ftol=1e-3
        ).x
        left = misses(moves)
        likeness = 1 - float(np.mean(left[left != 0] ** 2)) / 2 if left.any() else 0.0
    if likeness < _LEAST_LIKENESS:
        raise NotAssessedError(
            "the anatomy around the tumour could not be aligned between the scans"
        )
    warp = warp_of(moves)
    grid, _ = later.around(warp.backward(earlier_fraction.corners_mm().reshape(-1, 3)), 2)
    shape = len(grid), grid.rows, grid.columns
    centres_mm = positions_mm(grid, np.indices(shape).reshape(3, -1).T)
    shares = Volume.of_array(first.grid, "MR", first.shares).sample(warp.rigid(centres_mm))
    voxels = np.rint(np.nan_to_num(shares) * FULL).astype(np.uint8).reshape(shape)
    return GrowthMap(Region.on_grid(grid, voxels, FULL), later_fraction, likeness)


@dataclass(frozen=True, eq=False)
class _Scene:
    """A tumour's surroundings, with its shares on the same grid."""

    grid: Grid
    values: Floats
    shares: Floats

    @classmethod
    def of(cls, volume: Volume, fraction: Region) -> "_Scene":
        grid, values = volume.around(fraction.corners_mm().reshape(-1, 3), _AROUND_MM)
        shares = np.zeros(values.shape)
        for section in fraction.sections:
            (index, row, column), (rows, columns) = (
                corner_on_grid(section, grid),
                section.patch.shape,
            )
            shares[index, row : row + rows, column : column + columns] = section.patch.pixels
        return cls(grid, values.astype(float), shares / fraction.full)

    def anatomy(self, blur_mm: float) -> Volume:
        """Return the blurred values, which are NaN at the tumour."""
        known = ~grown(self.shares > 0) & np.isfinite(self.values)
        sigma = blur_mm / spacing_mm(self.grid)
        smooth = blurred(np.where(known, self.values, 0), sigma) / (blurred(known, sigma) + 1e-9)
        return Volume.of_array(self.grid, "MR", np.where(known, smooth, np.nan))

    def landmarks_mm(self, anatomy: Volume, count: int) -> Floats:
        """Draw points, the more of them where the values change."""
        values = anatomy.box(range(len(self.grid)))
        axes = np.flatnonzero(np.array(values.shape) > 1)
        voxel_mm = spacing_mm(self.grid)
        steep = np.nan_to_num(sum(np.gradient(values, voxel_mm[a], axis=a) ** 2 for a in axes))
        weights = np.sqrt(steep).ravel().astype(float).cumsum()
        chosen = np.searchsorted(weights, (np.arange(count) + 0.5) / count * weights[-1])
        return positions_mm(self.grid, np.transpose(np.unravel_index(chosen, values.shape)))


def _differences(ones: Floats, others: Floats) -> Floats:
    """Return the differences once gain and offset are taken out, and 0 where either is unknown."""
    known, found = np.isfinite(ones + others), np.zeros(len(ones))
    if known.sum() > len(ones) / 4:
        a, b = (
            (each[known] - each[known].mean()) / (each[known].std() or 1) for each in (ones, others)
        )
        found[known] = a - b
    return found
