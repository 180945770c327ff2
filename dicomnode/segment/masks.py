"""What both methods need of masks of (slice, row, column)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
"""Joins the voxels that share a face on one slice."""


def bounds_of(mask: Mask, margin: ArrayLike = 0) -> tuple[slice, ...]:
    """Return the box that holds a mask that is not empty, and a margin of so many voxels."""
    flat = np.asarray(mask.any(axis=0))
    spans = map(np.flatnonzero, (mask.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0)))
    return tuple(
        slice(max(int(span[0] - more), 0), min(int(span[-1] + 1 + more), size))
        for span, more, size in zip(spans, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )
