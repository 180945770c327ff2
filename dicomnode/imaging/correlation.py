"""Correlate two arrays at every shift, leaving out the voxels that either does not know.

This is Padfield's masked normalised cross-correlation, by Fourier transform.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from dicomnode.imaging.volume import Values


@dataclass(frozen=True, eq=False)
class Correlations:
    """For each shift: the correlation, and the shares of either array's variance that took part."""

    values: Values
    first_share: Values
    second_share: Values


def correlate(
    first: Values, second: Values, size: Sequence[int], shifts: int | None = None
) -> Correlations:
    """Compare `first[x]` with `second[x + shift]`, where NaN is unknown.

    The arrays are padded to `size`, and the shifts wrap around at it. Only the first so many
    `shifts` along each axis are worked out.
    """

    def spectra(values: Values) -> tuple[np.ndarray, float]:
        known = np.isfinite(values)
        centred = np.where(known, values - (values[known].mean() if known.any() else 0), 0)
        powers = np.array([known, centred, centred**2], np.float32)
        # An axis at a time, here and on the way back, spares the lines that are blank or unwanted.
        spectrum = fft.fft(fft.fft(fft.rfft(powers, size[2]), size[0], 1), size[1], 2)
        return spectrum, float(powers[2].sum()) + 1e-6

    (ones, first_total), (others, second_total) = spectra(first), spectra(second)
    products = ones.conj()[[0, 1, 0, 2, 0, 1]] * others[[0, 0, 1, 0, 2, 1]]
    products = fft.ifft(products, axis=1, norm="forward", overwrite_x=True)[:, :shifts]
    products = fft.ifft(products, axis=2, norm="forward", overwrite_x=True)[:, :, :shifts]
    sums = fft.irfft(products, size[2], norm="forward")[..., :shifts]
    count, a, b, aa, bb, ab = sums * np.float32(1 / math.prod(size))
    count = np.maximum(count, 1)
    # The floors keep the rounding of the transforms from passing for a likeness.
    aa = np.maximum(aa - a * a / count, 1e-4 * first_total)
    bb = np.maximum(bb - b * b / count, 1e-4 * second_total)
    return Correlations(
        (ab - a * b / count) / np.sqrt(aa * bb), aa / first_total, bb / second_total
    )
