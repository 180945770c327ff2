"""Cut a lesion out of its image, at the paper's pixel size. The slices stay as they are."""

import math
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from dicomnode.radiomics.settings import FeatureError

PIXEL_MM = 0.7


def resampled(
    image: sitk.Image, mask: sitk.Image, margin_pixels: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the values, interpolated linearly, and the region: (slices, rows, columns).

    The grid starts at the corner of the region's bounds, so cropping the image changes nothing.
    """
    if not image.IsSameImageGeometryAs(mask):
        raise FeatureError("The mask must lie on the image's grid.")
    values: NDArray[Any] = sitk.GetArrayViewFromImage(image)
    values = values.reshape(-1, *values.shape[-2:])
    inside: NDArray[np.bool_] = sitk.GetArrayViewFromImage(mask).reshape(values.shape) >= 0.5
    slices = np.flatnonzero(inside.any(axis=(1, 2)))
    if not len(slices):
        raise FeatureError("The mask is empty.")
    values, inside = values[slices], inside[slices]
    shadow = np.asarray(inside.any(axis=0))
    for axis, spacing_mm in ((1, image.GetSpacing()[1]), (2, image.GetSpacing()[0])):
        first, last = np.flatnonzero(shadow.any(axis=2 - axis))[[0, -1]]
        step = round(PIXEL_MM / spacing_mm, 6)  # NIfTI stores 0.7 as 0.69999999
        count = math.ceil((last + 1 - first) / step)
        at = first - 0.5 + step * (np.arange(-margin_pixels, count + margin_pixels) + 0.5)
        end = values.shape[axis] - 1
        within = np.expand_dims((at >= -0.5) & (at < end + 0.5), (0, 3 - axis))
        at = at.clip(0, end)
        inside = inside.take((at + 0.5).astype(np.intp), axis) & within
        below = values.take(at.astype(np.intp), axis).astype(np.float64)
        above = values.take(np.ceil(at).astype(np.intp), axis)
        values = below + np.expand_dims(at % 1, (0, 3 - axis)) * (above - below)
    if not inside.any():
        raise FeatureError(f"The region is too small for pixels of {PIXEL_MM} mm.")
    if not np.isfinite(values).all():
        raise FeatureError("The image has values in or near the region that are not finite.")
    return values, inside
