"""First-order features, and the grey levels that texture is taken on."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicomnode.radiomics.engine.compiled import compiled
from dicomnode.radiomics.settings import MOST_GREY_LEVELS, Convention, FeatureError, Settings

Floats = NDArray[np.float64]


def bin_edges(ordered: NDArray[Any], settings: Settings, lower_bound: float | None) -> Floats:
    """Return the least value of each grey level from 1 on, given the values in order."""
    least, greatest = float(ordered[0]), float(ordered[-1])
    is_ibsi = settings.convention is Convention.IBSI
    if count := settings.bin_count:
        if is_ibsi:
            return least + np.arange(count if greatest > least else 1) * (greatest - least) / count
        # As numpy.histogram: in the values' own precision, and a flat region in the middle bin.
        ends = ordered[[0, -1]] if greatest > least else (least - 0.5, least + 0.5)
        edges: Floats = np.linspace(ends[0], ends[1], count + 1)[:-1].astype(float)
        return edges[edges <= greatest]
    width = settings.bin_width
    if not is_ibsi:
        least -= least % width
    elif lower_bound is not None:
        least = lower_bound
    if (greatest - least) / width >= MOST_GREY_LEVELS:
        raise FeatureError(
            f"Values from {least:g} to {greatest:g} in bins of {width:g} make over "
            f"{MOST_GREY_LEVELS} grey levels. Use wider bins, a bin count or an intensity range."
        )
    edges = least + np.arange((greatest - least) // width + 2) * width
    return edges[edges <= greatest]


def grey_levels(values: NDArray[Any], edges: Floats) -> NDArray[np.uint16]:
    """Return how many of the evenly spaced edges lie at or below each value."""
    levels = np.empty(len(values), np.uint16)
    per_unit = (len(edges) - 1) / (edges[-1] - edges[0]) if edges[-1] > edges[0] else 0.0
    _discretise(values, np.append(edges, math.inf), per_unit, levels)
    return levels


def first_order(
    ordered: NDArray[Any], edges: Floats, voxel_mm3: float, settings: Settings
) -> dict[str, float]:
    """Return the first-order features of values that are in order."""
    count = len(ordered)
    least, p10, p25, median, p75, p90, greatest = (
        _percentile(ordered, share) for share in (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
    )
    mean, deviation, variance, third, fourth = _moments(ordered, median)
    # The values between the two percentiles, found by rank since these are interpolated.
    low, high = math.ceil(0.1 * (count - 1)), math.floor(0.9 * (count - 1))
    central = ordered[
        ordered.searchsorted(ordered[low]) : ordered.searchsorted(ordered[high], "right")
    ]
    mean_square = variance + (mean + settings.energy_shift) * (mean + settings.energy_shift)
    entropy, uniformity = _histogram(ordered, edges)
    excess = 3 if settings.convention is Convention.IBSI else 0
    is_flat = not variance * variance
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": count * mean_square,
        "Entropy": entropy,
        "InterquartileRange": p75 - p25,
        "Kurtosis": 0.0 if is_flat else fourth / (variance * variance) - excess,
        "Maximum": greatest,
        "Mean": mean,
        "MeanAbsoluteDeviation": deviation,
        "Median": median,
        "Minimum": least,
        "Range": greatest - least,
        "RobustMeanAbsoluteDeviation": _moments(central, median)[1],
        "RootMeanSquared": math.sqrt(mean_square),
        "Skewness": 0.0 if is_flat else third / variance / math.sqrt(variance),
        "TotalEnergy": count * mean_square * voxel_mm3,
        "Uniformity": uniformity,
        "Variance": variance,
    }


def _percentile(ordered: NDArray[Any], share: float) -> float:
    rank = share * (len(ordered) - 1)
    below, above = ordered.item(math.floor(rank)), ordered.item(math.ceil(rank))
    return float(below + (above - below) * (rank % 1))


def _histogram(ordered: NDArray[Any], edges: Floats) -> tuple[float, float]:
    starts = [*ordered.searchsorted(edges).tolist(), len(ordered)]
    shares = [(b - a) / len(ordered) for a, b in itertools.pairwise(starts) if b > a]
    return sum(p * math.log2(1 / p) for p in shares), sum(p * p for p in shares)


@compiled
def _discretise(values: Floats, edges: Floats, per_unit: float, levels: NDArray[np.uint16]) -> None:
    for at in range(len(values)):
        nearest = np.uint64((values[at] - edges[0]) * per_unit + 0.5)
        levels[at] = nearest + np.uint64(values[at] >= edges[nearest])


@compiled
def _moments(values: Floats, near_mean: float) -> tuple[float, float, float, float, float]:
    """Return the mean, the mean absolute deviation and the second to fourth central moments."""
    count, total = len(values), 0.0
    for at in range(count):
        total += 0.0 if values[at] == near_mean else values[at] - near_mean  # flat stays exact
    mean = near_mean + total / count
    first = second = third = fourth = 0.0
    for at in range(count):
        off = values[at] - mean
        first += abs(off)
        second += off * off
        third += off * off * off
        fourth += off * off * off * off
    return mean, first / count, second / count, third / count, fourth / count
