"""A smooth map from the space of one scan to that of another."""

from dataclasses import dataclass, field

import numpy as np

from dicomnode.imaging.grid import Floats
from dicomnode.imaging.sketch import Box
from dicomnode.imaging.volume import interpolate


@dataclass(frozen=True, eq=False)
class Warp:
    """Bend, turn and shift. `bends_mm` (nodes, 3) are displacements at the voxels of `nodes`."""

    shift_mm: Floats = field(default_factory=lambda: np.zeros(3))
    rotation: Floats = field(default_factory=lambda: np.eye(3))
    nodes: Box | None = None
    bends_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))

    def rigid(self, points_mm: Floats) -> Floats:
        """Turn and shift points (n, 3)."""
        return points_mm @ self.rotation.T + self.shift_mm

    def forward(self, points_mm: Floats) -> Floats:
        """Map points (n, 3)."""
        return self.rigid(points_mm + self._bend(points_mm))

    def backward(self, points_mm: Floats) -> Floats:
        """Return the points (n, 3) that are mapped to these."""
        found = bent = (points_mm - self.shift_mm) @ self.rotation
        for _ in range(100):
            miss = bent - found - self._bend(found)
            if np.abs(miss).max(initial=0) < 0.01:
                break
            found = found + 0.7 * miss
        return found

    def _bend(self, points_mm: Floats) -> Floats:
        if self.nodes is None:
            return np.zeros_like(points_mm)
        indices = self.nodes.indices(points_mm)
        parts = self.bends_mm.T.astype(np.float32, order="C").reshape(3, *self.nodes.shape)
        return interpolate(parts, indices).astype(float).T
