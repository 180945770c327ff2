"""Grids of voxels, and masks on them."""

from dataclasses import dataclass, replace

import numpy as np

AXIAL = (1, 0, 0, 0, 1, 0)
CORONAL = (1, 0, 0, 0, 0, -1)
SAGITTAL = (0, 1, 0, 0, 0, -1)
PRONE = (-1, 0, 0, 0, -1, 0)
FEET_FIRST = (-1, 0, 0, 0, 1, 0)
OBLIQUE = (2 / 3, 2 / 3, -1 / 3, -1 / 3, 2 / 3, 2 / 3)


@dataclass(frozen=True, eq=False)
class Voxels:
    """A grid: each slice's first pixel (n, 3), and the steps to the next row and column."""

    origins: np.ndarray
    down: np.ndarray
    across: np.ndarray
    rows: int
    columns: int

    @property
    def shape(self):
        return len(self.origins), self.rows, self.columns

    @property
    def normal(self):
        normal = np.cross(self.across, self.down)
        return normal / np.linalg.norm(normal)

    @property
    def spacing(self):
        return np.linalg.norm([self.down, self.across], axis=1)

    @property
    def step(self):
        """The median distance between slices, or None if there is one."""
        steps = np.abs(np.diff(self.origins @ self.normal))
        return float(np.median(steps)) if len(steps) else None

    @property
    def middle(self):
        return self.point(len(self.origins) // 2, (self.rows - 1) / 2, (self.columns - 1) / 2)

    def point(self, index, row, column):
        """Return where pixels lie. Rows and columns may be fractions, and all three arrays."""
        row, column = np.asarray(row)[..., None], np.asarray(column)[..., None]
        return self.origins[index] + row * self.down + column * self.across

    def centres(self):
        return self.point(*np.indices(self.shape, sparse=True))

    def moved(self, rotation=((1, 0, 0), (0, 1, 0), (0, 0, 1)), shift=(0, 0, 0)):
        turn = np.transpose(rotation)
        origins = self.origins @ turn + shift
        return replace(self, origins=origins, down=self.down @ turn, across=self.across @ turn)

    def viewed(self, view):
        """Return the grid of `view(mask)`, where `view` slices, flips or transposes an array."""
        at = [view(np.broadcast_to(i, self.shape)) for i in np.indices(self.shape, sparse=True)]
        origins, below, beside = (
            self.point(*(each[:, row, column] for each in at))
            for row, column in ((0, 0), (1, 0), (0, 1))
        )
        return Voxels(origins, below[0] - origins[0], beside[0] - origins[0], *at[0].shape[1:])


def grid(shape=(20, 40, 40), spacing=(1, 1), step=2, *, orientation=AXIAL, tilt=0, origin=None):
    """Return a grid. `step` may list every step along the normal; `tilt` shears it, in degrees."""
    across, down = np.reshape(orientation, (2, 3)).astype(float)
    heights = np.concatenate([[0], np.cumsum(np.broadcast_to(step, shape[0] - 1))])
    table = np.cross(across, down) + np.tan(np.radians(tilt)) * down
    origins = np.outer(heights, table) + ((0, 0, 0) if origin is None else origin)
    return Voxels(origins, down * spacing[0], across * spacing[1], *shape[1:])


def ellipsoid(voxels, radii, centre=None, axes=((1, 0, 0), (0, 1, 0), (0, 0, 1))):
    """Return the mask of the voxels whose centres lie in an ellipsoid, by default mid-grid."""
    offsets = voxels.centres() - (voxels.middle if centre is None else centre)
    return ((offsets @ np.transpose(axes) / radii) ** 2).sum(axis=-1) <= 1


def sphere(voxels, radius, centre=None):
    return ellipsoid(voxels, [radius] * 3, centre)
