"""Whether two volumes differ by more than measurement error (the Geary-Hinkley model).

With W the observed ratio of the later volume to the earlier X1, R the true ratio, c1 and c2 the
coefficients of variation, ρ their correlation and s an absolute error per measurement,

    Z(R) = (W - R) / sqrt(R²c2² - 2ρWRc1c2 + W²c1² + (1 + R²)(s/X1)²)

is close to standard normal. The p-value, interval, thresholds and power all come from it.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

ALPHA = 0.05
T = 1.959963984540054
"""The normal quantile for 95 %. Rounded to 1.96, it would not agree with p < 0.05."""
PAPER_CV = 0.3 / 1.96
MAX_CV = 0.39
"""From here up, the transformation is no longer close to normal."""
MIN_VOLUME_MM3 = 1e-9
MAX_VOLUME_MM3 = 1e12


class ChangeError(ValueError):
    """A volume, a time or an error model from which no change can be worked out."""


class Category(StrEnum):
    """Complete or partial response, stable or progressive disease, or not evaluable."""

    CR = "CR"
    PR = "PR"
    SD = "SD"
    PD = "PD"
    NE = "NE"


@dataclass(frozen=True, slots=True)
class ErrorModel:
    """How far repeated measurements of one unchanged volume scatter.

    `cv` is the relative error and `sd_mm3` the absolute error, each of one measurement. `later_cv`
    is for a later scan that is more or less precise, and `correlation` ties the relative errors.
    """

    cv: float = PAPER_CV
    sd_mm3: float = 0.0
    later_cv: float | None = None
    correlation: float = 0.0

    def __post_init__(self) -> None:
        for name, cv in zip(("cv", "later cv"), self.cvs, strict=True):
            if not 0 <= cv < MAX_CV:
                raise ChangeError(
                    f"The {name} is {cv:g}, but the model holds only from 0 to below {MAX_CV}. "
                    "It is a fraction: 0.15 stands for 15 %."
                )
        check_volume(self.sd_mm3, "The absolute error")
        if not -1 < self.correlation < 1:
            raise ChangeError(
                f"The correlation is {self.correlation:g}, but must be above -1 and below 1."
            )
        if not any(self.cvs) and not self.sd_mm3:
            raise ChangeError("No measurement is free of error: give a cv or an absolute error.")

    @property
    def cvs(self) -> tuple[float, float]:
        """The relative errors of the earlier and of the later measurement."""
        return self.cv, self.cv if self.later_cv is None else self.later_cv


@dataclass(frozen=True, slots=True)
class Change:
    """The later volume over the earlier, with its 95 % interval. None means unbounded.

    `category` is PD exactly when `low` > 1, PR exactly when `high` < 1, and otherwise SD, which is
    exactly when `p` >= 0.05.
    """

    earlier_mm3: float
    later_mm3: float
    ratio: float
    low: float
    high: float | None
    p: float
    category: Category
    model: ErrorModel


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The observed ratios beyond which a change is more than measurement error.

    `lower` is None for a lesion so small that even its vanishing would be within error.
    """

    lower: float | None
    upper: float

    def for_diameter(self) -> "Thresholds":
        """Return the same thresholds as ratios of effective diameter."""
        lower = None if self.lower is None else math.cbrt(self.lower)
        return Thresholds(lower, math.cbrt(self.upper))


def compare(earlier_mm3: float, later_mm3: float, model: ErrorModel) -> Change:
    """Return the change between two measurements of one volume.

    >>> change = compare(1000, 1800, ErrorModel())
    >>> change.category.value, round(change.low, 2), round(change.high, 2), round(change.p, 3)
    ('PD', 1.16, 2.8, 0.011)
    """
    _check_earlier(earlier_mm3)
    check_volume(later_mm3, "The later volume")
    ratio = later_mm3 / earlier_mm3
    p = p_value(earlier_mm3, later_mm3, model)
    c1, c2 = model.cvs
    absolute = (T * model.sd_mm3 / earlier_mm3) ** 2
    low, high = _solve(
        1 - (T * c2) ** 2 - absolute,
        ratio * (1 - T * T * model.correlation * c1 * c2),
        ratio * ratio * (1 - (T * c1) ** 2) - absolute,
    )
    low, high = min(low, ratio), max(high, ratio)
    # At a threshold, rounding can leave a limit a last digit on the wrong side of 1. p decides.
    if p >= ALPHA:
        category, low, high = Category.SD, min(low, 1.0), max(high, 1.0)
    elif ratio > 1:
        category, low = Category.PD, max(low, math.nextafter(1, 2))
    else:
        category, high = Category.PR, min(high, math.nextafter(1, 0))
    bound = high if high < math.inf else None
    return Change(earlier_mm3, later_mm3, ratio, low, bound, p, category, model)


def z_score(
    earlier_mm3: float, later_mm3: float, model: ErrorModel, true_ratio: float = 1.0
) -> float:
    """Return Z(R), with X1 multiplied through so that the earlier volume may be zero."""
    c1, c2 = model.cvs
    rho = model.correlation
    expected_mm3 = true_ratio * earlier_mm3
    difference_mm3 = later_mm3 - expected_mm3
    # As a sum of squares, the variance cannot round to below zero.
    error_mm3 = math.hypot(
        expected_mm3 * c2 - rho * later_mm3 * c1,
        math.sqrt(1 - rho * rho) * later_mm3 * c1,
        model.sd_mm3,
        true_ratio * model.sd_mm3,
    )
    if not error_mm3:
        return math.copysign(math.inf, difference_mm3) if difference_mm3 else 0.0
    return difference_mm3 / error_mm3


def p_value(earlier_mm3: float, later_mm3: float, model: ErrorModel) -> float:
    """Return the two-sided chance of so large a difference in a volume that did not change."""
    return 2 * normal_tail(abs(z_score(earlier_mm3, later_mm3, model)))


def thresholds(model: ErrorModel, earlier_mm3: float | None = None) -> Thresholds:
    """Return the thresholds of volume. With an absolute error, they depend on the earlier volume.

    >>> limits = thresholds(ErrorModel())
    >>> round(limits.lower, 3), round(limits.upper, 3)
    (0.643, 1.555)
    """
    c1, c2 = model.cvs
    absolute = (T * model.sd_mm3 / starting_volume_mm3(model, earlier_mm3)) ** 2
    lower, upper = _solve(
        1 - (T * c1) ** 2,
        1 - T * T * model.correlation * c1 * c2,
        1 - (T * c2) ** 2 - 2 * absolute,
    )
    return Thresholds(lower or None, upper)


def power(true_ratio: float, model: ErrorModel, earlier_mm3: float | None = None) -> float:
    """Return the chance that a true change is measured beyond the threshold on its own side.

    >>> round(power(1.8, ErrorModel()), 2)
    0.75
    """
    if not 0 <= true_ratio < math.inf:
        raise ChangeError(f"The true ratio is {true_ratio:g}, but must be a number from 0 up.")
    start_mm3 = starting_volume_mm3(model, earlier_mm3)
    if model.sd_mm3:
        return _power_with_absolute_error(true_ratio, model, start_mm3)
    limits = thresholds(model)
    limit, side = (limits.upper, 1) if true_ratio >= 1 else (limits.lower or 0, -1)
    return normal_tail(side * z_score(1, limit, model, true_ratio))


def effective_diameter_mm(volume_mm3: float) -> float:
    """Return the diameter of the sphere with this volume. It is never a RECIST diameter.

    >>> round(effective_diameter_mm(523.6), 1)
    10.0
    """
    return math.cbrt(6 * volume_mm3 / math.pi)


def reaches(value: float, limit: float) -> bool:
    """Tell whether a value is at least a limit, forgiving the rounding of binary fractions.

    >>> reaches(0.7 * 23, 16.1), reaches(16.09, 16.1)
    (True, False)
    """
    return value >= limit - 1e-9


def normal_tail(z: float) -> float:
    """Return the chance that a standard normal value exceeds z, accurate far into the tail."""
    return math.erfc(z / math.sqrt(2)) / 2


def check_volume(volume_mm3: float, subject: str) -> None:
    """Refuse a number that is no volume, in a sentence that starts with `subject`."""
    if volume_mm3 != 0 and not MIN_VOLUME_MM3 <= volume_mm3 <= MAX_VOLUME_MM3:
        raise ChangeError(
            f"{subject} is {volume_mm3:g} mm³, "
            f"but must be 0, or from {MIN_VOLUME_MM3:g} to {MAX_VOLUME_MM3:g}."
        )


def starting_volume_mm3(model: ErrorModel, earlier_mm3: float | None) -> float:
    """Return the earlier volume, or any volume where none is given and the model needs none."""
    if earlier_mm3 is not None:
        _check_earlier(earlier_mm3)
        return earlier_mm3
    if model.sd_mm3:
        raise ChangeError("With an absolute error, the thresholds need the earlier volume.")
    return 1.0


def _power_with_absolute_error(true_ratio: float, model: ErrorModel, true_mm3: float) -> float:
    """Average over the earlier measurement, because the thresholds move with it."""
    c1, c2 = model.cvs
    earlier_sd = math.hypot(c1 * true_mm3, model.sd_mm3)
    later_sd = math.hypot(c2 * true_ratio * true_mm3, model.sd_mm3)
    shared_sd = model.correlation * c2 * true_ratio * true_mm3 * (c1 * true_mm3 / earlier_sd)
    own_sd = later_sd * math.sqrt(1 - (shared_sd / later_sd) ** 2)
    side = 1 if true_ratio >= 1 else -1
    weights = {x / 20: math.exp(-((x / 20) ** 2) / 2) for x in range(-100, 101)}
    chance = 0.0
    for x, weight in weights.items():
        measured_mm3 = min(max(true_mm3 + x * earlier_sd, MIN_VOLUME_MM3), MAX_VOLUME_MM3)
        limits = thresholds(model, measured_mm3)
        if limit := limits.upper if side > 0 else limits.lower:
            gap_mm3 = limit * measured_mm3 - true_ratio * true_mm3 - x * shared_sd
            chance += weight * normal_tail(side * gap_mm3 / own_sd)
    return chance / sum(weights.values())


def _check_earlier(earlier_mm3: float) -> None:
    check_volume(earlier_mm3, "The earlier volume")
    if earlier_mm3 == 0:
        raise ChangeError("The earlier volume is 0, and from zero there is no ratio.")


def _solve(a: float, b: float, c: float) -> tuple[float, float]:
    """Return the range of x >= 0 where ax² - 2bx + c <= 0, given b >= 0 and that there is one."""
    q = b + math.sqrt(max(b * b - a * c, 0.0))
    return c / q if c > 0 else 0.0, q / a if a > 0 else math.inf
