"""A small block of lung in a wall, with nodules to click on."""

import numpy as np

from tests.followup.cases import scan
from tests.synthetic import grid

GRID = grid((32, 64, 96), step=1.5)
CENTRES_MM = {"A": (28, 25, 24), "B": (68, 38, 24)}


def lungs(visit, radii_mm, **header):
    values = np.full(GRID.shape, 40.0)
    values[:, 5:-5, 5:-5] = -850
    for name, radius_mm in radii_mm.items():
        distances_mm = np.linalg.norm(GRID.centres() - CENTRES_MM[name], axis=-1)
        values += 880 * np.clip((radius_mm - distances_mm) / 1.5 + 0.5, 0, 1)
    values += np.random.default_rng(visit).normal(0, 10, GRID.shape)
    return scan(visit, GRID, pixels=values + 1024, RescaleIntercept=-1024, RescaleSlope=1, **header)
