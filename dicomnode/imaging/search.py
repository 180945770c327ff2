"""Find where one sketch may lie in another, however far the table has moved."""

import numpy as np
from scipy import fft, ndimage

from dicomnode.imaging.correlation import correlate
from dicomnode.imaging.grid import Floats
from dicomnode.imaging.sketch import Box, Sketch
from dicomnode.imaging.volume import Values
from dicomnode.imaging.warp import Warp

LEAST_OVERLAP = 0.1
"""At least this share of what one of the scans shows must lie in the other."""


def likely_shifts(earlier: Sketch, later: Sketch, rotation: Floats, most: int) -> list[Warp]:
    """Return the best few warps with this rotation, the best first."""
    own = earlier.box
    box = Box.around(later.box.corners_mm, own.axes @ rotation.T, own.spacing_mm)
    tones, known = later.at(box.points_mm())
    turned = Sketch.of(box, np.where(known, tones, np.nan).reshape(box.shape))
    size = [fft.next_fast_len(a + b - 1, True) for a, b in zip(own.shape, box.shape, strict=True)]
    found = correlate(_detail(earlier), _detail(turned), size)
    shares = np.maximum(found.first_share, found.second_share)
    enough = (shares > LEAST_OVERLAP) & (np.minimum(found.first_share, found.second_share) > 0.005)
    # Small overlaps correlate well by chance.
    scores = np.where(enough, found.values * shares**0.25, 0)
    peaks = np.argwhere((scores == ndimage.maximum_filter(scores, 3, mode="wrap")) & (scores > 0))
    heights = scores[tuple(peaks.T)]
    best = np.argsort(-heights, kind="stable")[:most]
    peaks = peaks[best[heights[best] > 0.6 * heights.max(initial=0)]]
    shifts = np.where(peaks < box.shape, peaks, peaks - size)
    return [Warp(at - rotation @ own.origin_mm, rotation) for at in box.points_mm(shifts.T)]


def _detail(sketch: Sketch) -> Values:
    return np.where(sketch.known > 0, sketch.tones - sketch.blurred(3).tones, np.nan)
