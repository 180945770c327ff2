"""The 75 texture features, aggregated over directions and slices."""

import numpy as np
from numpy.typing import NDArray

from dicomnode.radiomics.engine.cooccurrence import cooccurrence
from dicomnode.radiomics.engine.emphasis import dependence, run_length, zone_size
from dicomnode.radiomics.engine.lesion import Flags
from dicomnode.radiomics.engine.matrices import DIRECTIONS, IN_PLANE, Levels, matrices_of
from dicomnode.radiomics.engine.tone_difference import tone_difference
from dicomnode.radiomics.settings import Convention, Settings

Floats = NDArray[np.float64]


def texture(inside: Flags, levels: Levels, highest: int, settings: Settings) -> list[float]:
    """Return the features in the order of their names, given the level of each voxel inside."""
    # An empty slice after each one parts it from its neighbours.
    apart = 2 if settings.aggregation.in_plane else 1
    slices, rows, columns = inside.shape
    block = np.zeros(((slices - 1) * apart + 3, rows + 2, columns + 2), np.uint16)
    block[1:-1:apart, 1:-1, 1:-1][inside] = levels
    if settings.aggregation.by_slice:
        parts = [block[at - 1 : at + 2] for at in range(1, len(block), 2) if block[at].any()]
        found = [_rows(each, highest, np.count_nonzero(each), settings) for each in parts]
        families = [np.concatenate(family) for family in zip(*found, strict=True)]
    else:
        families = _rows(block, highest, len(levels), settings)
    return [value for family in families for value in _mean(family)]


def _rows(block: Levels, highest: int, voxels: int, settings: Settings) -> list[Floats]:
    """Return each family's features, a row for each matrix."""
    is_ibsi = settings.convention is Convention.IBSI
    matrices = matrices_of(block, highest, voxels)
    steps = matrices.steps[: IN_PLANE if settings.aggregation.in_plane else None]
    if settings.aggregation.merges_directions:
        steps = steps.sum(axis=0, keepdims=True, dtype=np.int32)
    pairs = cooccurrence(steps, matrices.dependence.any(axis=1).nonzero()[0], is_ibsi)
    runs = run_length(steps)
    if len(pairs) < len(runs) and not is_ibsi:
        runs = runs[_directions_with_two_voxels(block, len(runs), settings)]
    return [
        pairs,
        dependence(matrices),
        runs,
        zone_size(matrices),
        tone_difference(matrices, is_ibsi),
    ]


def _directions_with_two_voxels(block: Levels, count: int, settings: Settings) -> list[bool]:
    """PyRadiomics takes no runs along a direction in which no line meets the lesion twice."""
    if settings.aggregation.merges_directions:
        return [True]
    voxels = np.argwhere(block)
    found = []
    for step in DIRECTIONS[:count]:
        lines = voxels - voxels[:, step.argmax(), None] * step
        keys = np.sort(lines @ (1 << 40, 1 << 20, 1))
        found.append(bool((keys[1:] == keys[:-1]).any()))
    return found


def _mean(rows: Floats) -> list[float]:
    """Average each feature over the matrices that define it."""
    if len(rows) == 1:
        return list(rows[0].tolist())
    defined = rows == rows
    totals, counts = rows.sum(axis=0, where=defined).tolist(), defined.sum(axis=0).tolist()
    return [total / n if n else np.nan for total, n in zip(totals, counts, strict=True)]
