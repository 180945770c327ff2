"""Run-length grey-level non-uniformity, slice by slice and with each slice's own grey levels."""

import numpy as np
from numpy.typing import NDArray

MOST_LEVELS = 100


def grey_level_non_uniformity(
    values: NDArray[np.float64], inside: NDArray[np.bool_]
) -> float | None:
    """Return the mean over the slices that hold a voxel, and over four directions.

    It needs only how many runs each level has, so their first pixels are counted and no matrix
    is built.
    """
    found = list[float]()
    for plane, chosen in zip(values, inside, strict=True):
        if chosen.any():
            width = plane.shape[1] + 1
            rows, columns = np.nonzero(chosen)
            # A blank row above and a blank column between the rows end every run at the edge.
            places = (rows + 1) * width + columns + 1
            levels = _levels(plane[chosen])
            drawn = np.zeros(places[-1] + 1, np.intp)
            drawn[places] = levels
            for step in (1, width - 1, width, width + 1):
                runs = np.bincount(levels[drawn[places - step] != levels])
                found.append(runs @ runs / runs.sum())
    return float(np.mean(found)) if found else None


def _levels(values: NDArray[np.float64]) -> NDArray[np.intp]:
    """Number the distinct values from 1 up, or their bins if there are too many.

    >>> _levels(np.array([7.5, 2.0, 7.5])).tolist(), int(_levels(np.arange(500.0)).max())
    ([2, 1, 2], 100)
    """
    distinct = np.unique(values)
    if len(distinct) <= MOST_LEVELS:
        return np.searchsorted(distinct, values) + 1
    bins = MOST_LEVELS * (values - distinct[0]) / (distinct[-1] - distinct[0])
    return np.asarray(np.minimum(bins.astype(np.intp) + 1, MOST_LEVELS))
