"""The paper's two filters. Arrays are stacks of slices: (slices, rows, columns)."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

BANDS = tuple(combinations(range(0, 101, 10), 2))
"""The lower and upper level of each band, in percent."""
_ROUNDING = 9  # so that a value on a band's edge is not lost to rounding


def bands_of(values: NDArray[np.float64], inside: NDArray[np.bool_]) -> Iterator[NDArray[np.bool_]]:
    """Yield the voxels of each of `BANDS`. In a flat region every band is empty."""
    low, high = np.percentile(values[inside], (1, 99))
    kept = inside & (values >= low) & (values <= high)
    levels = np.full(values.shape, np.nan)
    if high > low:
        levels[kept] = np.round(100 * (values[kept] - low) / (high - low), _ROUNDING)
    for lower, upper in BANDS:
        yield (levels >= lower) & (levels <= upper)


def log_radius(sigma_pixels: float) -> int:
    """Return how many pixels the kernel reaches to each side."""
    return math.floor(3.5 * sigma_pixels)


def laplacian_of_gaussian(values: NDArray[np.float64], sigma_pixels: float) -> NDArray[np.float64]:
    """Filter each slice. The kernel is divided by its sum, so unlike IBSI's it keeps the mean."""
    radius = log_radius(sigma_pixels)
    squares = np.arange(-radius, radius + 1) ** 2
    spread = np.add.outer(squares, squares) / (2 * sigma_pixels**2)
    kernel = (1 - spread) * np.exp(-spread)
    return ndimage.convolve(values, (kernel / kernel.sum())[None], mode="nearest")
