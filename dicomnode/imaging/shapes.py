"""A lesion as a cloud of points, which can be moved and held against another."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from dicomnode.imaging.correspondence import Spot
from dicomnode.imaging.grid import Floats

_MOST_POINTS = 2000
_PROBES = 60
_CUBE = np.indices((11, 11, 11)).reshape(3, -1).T / 5 - 1
_BALL = _CUBE[np.linalg.norm(_CUBE, axis=1) <= 1]


@dataclass(frozen=True, eq=False)
class Shape:
    """Points around a centre, in no order, each of which stands for what is within `grain_mm`."""

    centre_mm: Floats
    offsets_mm: Floats
    radius_mm: float
    grain_mm: float

    @classmethod
    def of(cls, spot: Spot) -> "Shape":
        """Sample a lesion's outline. One that has none is taken for a ball."""
        centre_mm, random = np.array(spot.position_mm, float), np.random.default_rng(0)
        volume_mm3 = max(spot.volume_mm3, 1.0)
        radius_mm = float(np.cbrt(volume_mm3 * 3 / (4 * np.pi)))
        regions = [region for region in spot.regions if region.sections]
        offsets = _BALL * radius_mm
        if regions:
            offsets = np.concatenate([region.centres_mm() for region in regions]) - centre_mm
        offsets = offsets[random.choice(len(offsets), min(len(offsets), _MOST_POINTS), False)]
        return cls(centre_mm, offsets, radius_mm, 0.7 * float(np.cbrt(volume_mm3 / len(offsets))))

    def moved(self, centre_mm: Floats, rotation: Floats) -> "Shape":
        """Return the shape turned, and at another centre."""
        return replace(self, centre_mm=centre_mm, offsets_mm=self.offsets_mm @ rotation.T)

    @property
    def points_mm(self) -> Floats:
        """The points in patient space."""
        return self.offsets_mm + self.centre_mm

    @cached_property
    def reach_mm(self) -> float:
        """The radius of a ball around the centre that holds the shape."""
        return float(np.linalg.norm(self.offsets_mm, axis=1).max()) + self.grain_mm

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.offsets_mm, balanced_tree=False, compact_nodes=False)

    def distances_mm(self, points_mm: Floats) -> Floats:
        """Return how far outside the shape points (n, 3) lie."""
        distances, _ = self._tree.query(points_mm - self.centre_mm)
        return np.asarray(np.maximum(distances - self.grain_mm, 0))

    def outside_mm(self, other: "Shape") -> float:
        """Return how far, on average, this shape lies outside another."""
        return float(other.distances_mm(self.offsets_mm[:_PROBES] + self.centre_mm).mean())

    def gap_mm(self, other: "Shape") -> float:
        """Return about the least distance between two shapes."""
        small, large = sorted((self, other), key=lambda shape: shape.radius_mm)
        return float(large.distances_mm(small.points_mm[: 5 * _PROBES]).min()) - small.grain_mm
