"""From a rough mass to its map of fractions, or to the reason why there can be none."""

import numpy as np
from scipy import ndimage

from dicomnode.imaging.grid import Floats
from dicomnode.segment.errors import NotAssessedError
from dicomnode.segment.mixture.masses import NO_TUMOUR, smoothed
from dicomnode.segment.mixture.shares import tumour_shares
from dicomnode.segment.mixture.tissues import Tissues, fit_tissues
from dicomnode.segment.mixture.uniformity import evened
from dicomnode.segment.mixture.voxels import Mask, faces, filled, grown, shrunk

RUNS_ON = "the enhancement runs on into other bright tissue, such as a vessel, dura or fat"
_LEAST_CONTRAST = 4.5
"""In widths of the brightest tissue around the tumour."""
_LEAST_EVENNESS = 2.5
"""The least contrast in widths of the tumour."""
_MOST_MISFIT = 0.12
_LEAST_COMPACTNESS = 0.65
_FEWEST_VOXELS = 5


def fractions(values: Floats, spacing_mm: Floats, rough: Mask, *, fill_holes: bool) -> Floats:
    """Return the shares of tumour in a box that holds a rough mass and its surroundings."""
    mass, foreign = rough, np.zeros_like(rough)
    zones = _zones(values, mass, foreign)
    tissues = fit_tissues(*(values[zone] for zone in zones))
    if tissues.contrast <= 0:
        raise NotAssessedError(NO_TUMOUR)
    values = evened(values, spacing_mm, tissues, zones[0], zones[2])
    bright = smoothed(values) > tissues.threshold
    mass = np.asarray(ndimage.binary_propagation(rough & bright, mask=bright))
    foreign = grown(bright & ~filled(mass)) & ~grown(mass) | bright & ~mass
    tissues = fit_tissues(*(values[zone] for zone in _zones(values, mass, foreign)))
    _check(tissues, mass)
    shares = tumour_shares(values, tissues, mass, foreign)
    if fill_holes:
        solid = filled(mass)
        holes = solid & ~mass
        shares[holes | grown(holes, 2) & shrunk(solid)] = 1
    return shares


def _zones(values: Floats, mass: Mask, foreign: Mask) -> tuple[Mask, Mask, Mask]:
    """Return the voxels around a mass, those on its rim, and those that are surely inside it."""
    near = grown(mass)
    around, inside = ~near & ~foreign, shrunk(mass)
    if min(mass.sum(), around.sum()) < _FEWEST_VOXELS:
        raise NotAssessedError(NO_TUMOUR)
    if inside.sum() < _FEWEST_VOXELS:
        smooth = smoothed(values)
        inside = mass & (smooth >= np.quantile(smooth[mass], 0.6))
    return around, near & ~inside, inside


def _check(tissues: Tissues, mass: Mask) -> None:
    if tissues.contrast < _LEAST_CONTRAST * tissues.widths[tissues.neighbour]:
        raise NotAssessedError(NO_TUMOUR)
    if (mass & faces(mass.shape)).any():
        raise NotAssessedError(RUNS_ON)
    if tissues.contrast < _LEAST_EVENNESS * tissues.widths[2]:
        raise NotAssessedError("the tumour enhances too unevenly for its border to be measured")
    if tissues.misfit > _MOST_MISFIT:
        raise NotAssessedError("the signal there does not fit one tumour among brain and fluid")
    if _compactness(filled(mass)) < _LEAST_COMPACTNESS:
        raise NotAssessedError(
            "the enhancement is not one compact mass: it may be a broken ring, or take in a vessel"
        )


def _compactness(mask: Mask) -> float:
    """Return the volume as a share of that of the ellipsoid with the same moments."""
    at = np.argwhere(mask.squeeze())
    axes = at.shape[1]
    moments = np.atleast_2d(np.cov(at.T, bias=True)) + np.eye(axes) / 12
    ball = (2, np.pi, 4 / 3 * np.pi)[axes - 1]
    return float(len(at) / (ball * np.sqrt(np.linalg.det((axes + 2) * moments))))
