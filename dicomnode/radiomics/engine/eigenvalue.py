"""The one eigenvalue that the maximal correlation coefficient needs.

LAPACK would find them all, which for a small lesion takes longer than any other step. The method
is Householder's reduction and then bisection by Sturm's count.
"""

import math

import numpy as np

from dicomnode.imaging.grid import Floats
from dicomnode.radiomics.engine.compiled import compiled

_LANES = 16  # matrices bisected at once, in vector registers
_HALVINGS = 44
_TINY = 1e-200


def second_magnitudes(lower: Floats) -> Floats:
    """Return the second greatest |eigenvalue| of up to 16 symmetric matrices, if it is at most 1.

    Only their lower triangles are read, and these are overwritten.

    >>> second_magnitudes(np.array([[[0.2, 0.8], [0.8, 0.2]]])).round(9)
    array([0.6])
    """
    count, size, _ = lower.shape
    bands, lanes = np.zeros((size, 2, _LANES)), np.zeros((4, _LANES))
    _tridiagonalise(lower, np.empty(size), bands)
    _bisect(bands, lanes)
    return lanes[0, :count]


@compiled
def _tridiagonalise(lower: Floats, p: Floats, bands: Floats) -> None:
    """Fill `bands[row, :, matrix]` with the diagonal and the square of its neighbour."""
    for matrix in range(len(lower)):
        a = lower[matrix]
        for k in range(len(a) - 1, -1, -1):
            v, square = a[k], 0.0
            for i in range(k):
                square += v[i] * v[i]
                p[i] = 0.0
            bands[k, 0, matrix], bands[k, 1, matrix] = v[k], square
            if k < 2 or square < _TINY:
                continue
            length = math.copysign(math.sqrt(square), v[k - 1])
            scale = 1 / (square + v[k - 1] * length)
            v[k - 1] += length
            for j in range(k):
                along, total = v[j], a[j, j] * v[j]
                for i in range(j):
                    total += a[j, i] * v[i]
                    p[i] += a[j, i] * along
                p[j] += total
            half = 0.0
            for i in range(k):
                half += v[i] * p[i] * scale / 2
            for i in range(k):
                p[i] = (p[i] - half * v[i]) * scale
            for j in range(k):
                v_j, p_j = v[j], p[j]
                for i in range(j + 1):
                    a[j, i] -= v_j * p[i] + p_j * v[i]


@compiled
def _bisect(bands: Floats, lanes: Floats) -> None:
    """Raise a bound, bit by bit, as long as two eigenvalues lie beyond plus or minus it."""
    bound, above, below, beyond = lanes[0], lanes[1], lanes[2], lanes[3]
    step = 1.0
    for _ in range(_HALVINGS):
        step /= 2
        for lane in range(_LANES):
            above[lane], below[lane], beyond[lane] = 1.0, 1.0, 0.0
        for row in range(len(bands)):
            for lane in range(_LANES):
                trial = bound[lane] + step
                diagonal, square = bands[row, 0, lane], bands[row, 1, lane] + _TINY
                upper = trial - diagonal - square / above[lane]
                lower = trial + diagonal - square / below[lane]
                above[lane], below[lane] = upper, lower
                beyond[lane] += (1.0 if upper < 0 else 0.0) + (1.0 if lower < 0 else 0.0)
        for lane in range(_LANES):
            bound[lane] += step if beyond[lane] >= 2 else 0.0
