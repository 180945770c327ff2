"""A chest and upper abdomen as a formula, so that it can be scanned on any grid, in any pose.

Points are LPS mm. The origin lies in the middle of the trunk, at the dome of the liver. The lungs
reach from z = -40 to 170, around x = -68 (right) and 68 (left); the liver lies around
(-48, -5, -62).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Triple = tuple[float, float, float]
Field = NDArray[np.float32]

_AIR_HU, _LUNG_HU, _FAT_HU, _MUSCLE_HU = -1000, -860, -95, 45
_LIVER_HU, _BLOOD_HU, _MARROW_HU, _RIB_HU = 105, 170, 330, 650
_EDGE_MM = 2.0
_VERTEBRA_PITCH_MM = 26.0


@dataclass(frozen=True, slots=True)
class Pose:
    """How the patient lies and breathes in a scan.

    A deeper breath pushes the diaphragm down by `breath_mm`, and its surroundings by less.
    """

    rotation_deg: Triple = (0.0, 0.0, 0.0)
    shift_mm: Triple = (0.0, 0.0, 0.0)
    breath_mm: float = 0.0

    def __post_init__(self) -> None:
        # Well short of the depth at which the warp would fold tissue over itself.
        if abs(self.breath_mm) > 40:
            raise ValueError(f"breath_mm must lie between -40 and 40, not {self.breath_mm}")

    def to_anatomy(self, points_mm: Field) -> Field:
        """Return where the scan's points, of shape (3, n), lie in the anatomy at rest."""
        rigid = _product(self._rotation().T, points_mm - _column(self.shift_mm))
        return rigid + self._breath(rigid)

    def to_scan(self, point_mm: Triple) -> Triple:
        """Return where a point of the anatomy at rest lies in the scan.

        >>> Pose(shift_mm=(0, 0, 5)).to_scan((10, 20, 30))
        (10.0, 20.0, 35.0)
        """
        rigid = at_rest = _column(point_mm)
        for _ in range(30):  # The warp is a contraction, so this converges.
            rigid = at_rest - self._breath(rigid)
        x, y, z = (self._rotation() @ rigid + _column(self.shift_mm)).ravel().tolist()
        return round(x, 3), round(y, 3), round(z, 3)

    def _rotation(self) -> Field:
        rotation = Rotation.from_euler("xyz", self.rotation_deg, degrees=True)
        return np.asarray(rotation.as_matrix(), np.float32)

    def _breath(self, points_mm: Field) -> Field:
        x, y, z = points_mm
        reach: Field = np.exp(-((x / 140) ** 2) - (y / 85) ** 2 - (z / 85) ** 2)
        return _column((0, 0.25 * self.breath_mm, self.breath_mm)) * reach


class Anatomy:
    """One person's organs. The seed gives the vessels and the bowel their course."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        directions = random.normal(size=(12, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        wavelengths_mm = random.uniform(22, 55, size=(12, 1))
        self._waves = (2 * np.pi * directions / wavelengths_mm).astype(np.float32)
        self._phases = random.uniform(0, 2 * np.pi, size=(12, 1)).astype(np.float32)

    def hounsfield(self, points_mm: Field) -> Field:
        """Return the attenuation at points of shape (3, n)."""
        x, y, z = points_mm
        across, through = x / 162, y / 114
        # 0 on the long axis and 1 on the skin: a rounded box that narrows towards the waist.
        roundness = across**2 + through**2 - 0.35 * (across * through) ** 2 / (1 + across**2)
        girth = np.sqrt(roundness) * (1.03 - 0.03 * np.tanh(z / 90))
        inside = girth < 1.01
        values = np.full_like(x, _AIR_HU)
        values[inside] = self._trunk(points_mm.compress(inside, axis=1), girth[inside])
        return np.asarray(values, np.float32)

    def _trunk(self, points_mm: Field, girth: Field) -> Field:
        x, y, z = points_mm
        values = np.full_like(x, _AIR_HU)

        def paint(depth_mm: Field, hounsfield: Field | float) -> None:
            """Lay tissue over what is there, wherever the depth below its surface is positive."""
            cover = np.clip(depth_mm / _EDGE_MM + 0.5, 0, 1)
            values[:] += cover * (hounsfield - values)

        def organ(centre_mm: Triple, radii_mm: Triple, hounsfield: Field | float) -> None:
            if z.size and z.min() - radii_mm[2] < centre_mm[2] < z.max() + radii_mm[2]:
                scaled = (points_mm - _column(centre_mm)) / _column(radii_mm)
                paint((1 - np.sqrt((scaled**2).sum(axis=0))) * min(radii_mm), hounsfield)

        # Two smooth random fields are both zero along winding lines, which serve as vessels.
        waves = np.sin(_product(self._waves, points_mm) + self._phases)
        first, second = waves[:6].sum(axis=0), waves[6:].sum(axis=0)
        calibre = 0.05 + 0.4 / (1 + (x**2 + y**2 + (z - 70) ** 2) / 2000)
        vessels = np.clip(1.3 - (first**2 + second**2) / calibre, 0, 1)
        wall_mm = (0.8 - girth) * 130

        paint((1 - girth) * 130, _FAT_HU)
        paint((0.91 - girth) * 130, _MUSCLE_HU + 2 * first)
        paint(np.minimum(np.minimum(wall_mm, -20 - z), 4 * (0.6 - second)), _FAT_HU)

        lung = _LUNG_HU + (_MUSCLE_HU - _LUNG_HU) * vessels
        lung_mm = 60 * (1 - np.sqrt(((abs(x) - 68) / 56) ** 2 + (y / 92) ** 2 + (z / 175) ** 4))
        diaphragm_z = -((abs(x) - 50) ** 2 + y**2) / 220 - 6
        paint(np.minimum(np.minimum(lung_mm, wall_mm), z - diaphragm_z), lung)

        organ((-48, -5, -62), (76, 72, 62), _LIVER_HU + 70 * vessels)
        organ((86, 30, -62), (28, 38, 46), _LIVER_HU + 15)  # spleen
        organ((55, -32, -48), (30, 28, 36), 15)  # stomach
        organ((-58, 48, -150), (24, 24, 50), _BLOOD_HU)  # kidneys
        organ((58, 46, -140), (24, 24, 50), _BLOOD_HU)
        organ((16, -30, 28), (56, 46, 52), _MUSCLE_HU + 35)  # heart and its ventricles
        organ((36, -26, 28), (24, 26, 36), _BLOOD_HU)
        organ((-12, -38, 30), (19, 26, 34), _BLOOD_HU - 25)
        organ((18, 32, -40), (12, 12, 190), _BLOOD_HU + 30)  # aorta
        organ((0, 4, 150), (9, 9, 70), _AIR_HU)  # trachea
        organ((0, -96, 70), (15, 6, 90), _MARROW_HU)  # sternum

        turn = 2 * np.pi / _VERTEBRA_PITCH_MM
        paint(np.minimum(18 - np.sqrt(x**2 + (y - 60) ** 2), 5 * np.cos(turn * z) + 4), _MARROW_HU)
        paint(2.5 - abs(np.sqrt(x**2 + (y - 86) ** 2) - 10), _RIB_HU)  # vertebral arches
        ribs_mm = np.minimum(3.5 - abs(wall_mm + 5), 5 * np.cos(turn * (z - 0.4 * y)) - 1.5)
        paint(np.minimum(np.minimum(ribs_mm, abs(x) - 22), z + 90), _RIB_HU)
        return np.asarray(values, np.float32)


def _product(matrix: Field, points: Field) -> Field:
    # With `@`, BLAS threads would spin on every core between one small product and the next.
    product: Field = np.einsum("ij,jn->in", matrix, points)
    return product


def _column(triple: Triple) -> Field:
    return np.array(triple, np.float32)[:, np.newaxis]
