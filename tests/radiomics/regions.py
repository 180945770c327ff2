"""Generated images and masks for the tests of features."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

SPACING_MM = (0.71, 0.83, 2.3)


def as_image(array, spacing_mm=SPACING_MM):
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(spacing_mm[: array.ndim])
    image.SetOrigin((-170.3, 41.9, -305.7)[: array.ndim])
    return image


def mottled(shape, seed=0, sd=60):
    random = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(random.normal(size=shape), random.uniform(0, 2))
    return random.uniform(-100, 100) + sd * (smooth - smooth.mean()) / smooth.std()


def ellipsoid(shape, seed=0):
    """Return a tilted ellipsoid that fills much of the shape."""
    random = np.random.default_rng(seed)
    offsets = np.moveaxis(np.indices(shape), 0, -1) / (np.array(shape) - 1) - 0.5
    turned = offsets @ np.linalg.qr(random.normal(size=(3, 3)))[0]
    return ((turned / random.uniform(0.25, 0.48, 3)) ** 2).sum(axis=-1) <= 1
