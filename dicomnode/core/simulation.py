"""A Monte Carlo check of the model: how often it calls a change, under three shapes of error."""

import math
import random
from collections.abc import Sequence
from enum import StrEnum

from dicomnode.core.change import (
    ALPHA,
    ErrorModel,
    normal_tail,
    p_value,
    starting_volume_mm3,
)

PAPER_RATIOS = (1.0, 1.3, 1.55, 0.65)
"""The true ratios that the paper simulates."""
PAIRS = 40_000
"""Enough for a standard error of a quarter of a percentage point at most."""


class Distribution(StrEnum):
    """The shape of the relative error. Each has the model's mean and standard deviation."""

    NORMAL = "normal"
    LOGNORMAL = "lognormal"
    UNIFORM = "uniform"


def rejection_rates(
    distribution: Distribution,
    model: ErrorModel,
    earlier_mm3: float | None = None,
    *,
    true_ratios: Sequence[float] = PAPER_RATIOS,
    pairs: int = PAIRS,
    seed: int = 0,
) -> dict[float, float]:
    """Return, for each true ratio, the share of simulated pairs of scans that are called PR or PD.

    At a ratio of 1 that is the rate of false calls, and elsewhere the power.
    """
    start_mm3 = starting_volume_mm3(model, earlier_mm3)
    gauss = random.Random(seed).gauss
    c1, c2 = model.cvs
    rho = model.correlation
    calls = dict.fromkeys(true_ratios, 0)
    for _ in range(pairs):
        first = gauss()
        second = rho * first + math.sqrt(1 - rho * rho) * gauss()
        earlier = max(start_mm3 * _factor(distribution, c1, first) + gauss(0, model.sd_mm3), 0)
        unchanged = start_mm3 * _factor(distribution, c2, second)
        offset = gauss(0, model.sd_mm3)
        for ratio in calls:
            calls[ratio] += p_value(earlier, max(ratio * unchanged + offset, 0), model) < ALPHA
    return {ratio: count / pairs for ratio, count in calls.items()}


def _factor(distribution: Distribution, cv: float, z: float) -> float:
    """Return measured over true volume, at the quantile of the standard normal value z."""
    if distribution is Distribution.NORMAL:
        return 1 + cv * z
    if distribution is Distribution.LOGNORMAL:
        variance = math.log1p(cv * cv)
        return math.exp(math.sqrt(variance) * z - variance / 2)
    return 1 + cv * math.sqrt(3) * (1 - 2 * normal_tail(z))
