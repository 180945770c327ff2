"""Each voxel's share of tumour, by Bayes' rule.

A voxel's value alone gives a noisy share. Its neighbours give the prior: a smooth border leaves
the voxels inside it pure and those outside it empty, and says roughly how it cuts the rest.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from dicomnode.imaging.grid import Floats
from dicomnode.segment.mixture.tissues import Tissues
from dicomnode.segment.mixture.voxels import Mask, blurred, grown

_ROUNDS = 4
_SIGMA = 0.8
_VOXEL_VARIANCE = 1 / 12
_DOUBT = 0.15
_PURE = 0.85
_FAR = 3.0


def tumour_shares(values: Floats, tissues: Tissues, mass: Mask, foreign: Mask) -> Floats:
    """Return the shares in and beside a mass. `foreign` voxels are of other bright things."""
    reach = grown(mass, 2) & ~foreign
    behind, doubt, noise = _background(values, tissues, ~grown(mass) & ~foreign, reach)
    own, level = values[reach], tissues.means[2]
    shares = np.zeros(values.shape)
    shares[reach] = np.clip((own - behind) / (level - behind), 0, 1) * grown(mass)[reach]
    for _ in range(_ROUNDS):
        expected = _expected(shares, reach)
        pure = expected > min(_PURE, 0.9 * expected.max())
        level = (own - (1 - expected) * behind)[pure] @ expected[pure] / (expected[pure] ** 2).sum()
        contrast = np.maximum(level - behind, tissues.contrast / 4)
        miss = (own - behind) / contrast - expected
        scatter = expected * tissues.widths[2] ** 2 + (1 - expected) * noise
        scatter = (scatter + (1 - expected) ** 2 * doubt) / contrast**2
        prior = _DOUBT**2 * 4 * expected * (1 - expected)
        prior += np.maximum(miss**2 - _FAR**2 * (scatter + prior), 0)
        shares[reach] = np.clip(expected + miss * prior / (prior + scatter), 0, 1)
    shares[shares < 0.01] = 0
    shares[shares > 0.99] = 1
    return shares


def _background(
    values: Floats, tissues: Tissues, around: Mask, wanted: Mask
) -> tuple[Floats, Floats, Floats]:
    """Return what would lie at voxels without the tumour: its value, variance and noise variance."""
    true, noise = tissues.without_noise(values[around])
    spread = np.zeros(values.shape)

    def nearby(known: Floats) -> Floats:
        spread[around] = known
        return np.asarray(blurred(spread, 1.2)[wanted] + 1e-4 * known.mean())

    weight = nearby(np.ones(len(true)))
    mean = nearby(values[around]) / weight
    doubt = np.maximum(nearby(true**2) / weight - (nearby(true) / weight) ** 2, 0)
    return mean, doubt, nearby(noise) / weight


def _expected(shares: Floats, wanted: Mask) -> Floats:
    """Return the shares that a smooth border around the same volume would give."""
    depth = ndtri(np.clip(blurred(shares, _SIGMA)[wanted], 1e-6, 1 - 1e-6))
    depth *= np.sqrt(1 + _SIGMA**2 / _VOXEL_VARIANCE)
    total, shift = shares.sum(), 0.0
    for _ in range(4):
        slope = np.exp(-((depth + shift) ** 2) / 2).sum() / np.sqrt(2 * np.pi)
        shift += np.clip((total - ndtr(depth + shift).sum()) / (slope + 1e-9), -1, 1)
    return np.asarray(ndtr(depth + shift))
