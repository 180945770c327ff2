"""Whether two volumes differ by more than measurement error (the Geary-Hinkley model)."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

_NORMAL = NormalDist()
T = 1.96
"""The normal quantile for 95 %, as the paper rounds it."""
PAPER_CV = 0.3 / T
MAX_CV = 0.39


class Category(StrEnum):
    """Complete or partial response, stable or progressive disease, or not evaluable."""

    CR = "CR"
    PR = "PR"
    SD = "SD"
    PD = "PD"
    NE = "NE"


@dataclass(frozen=True, slots=True)
class ErrorModel:
    """How far repeated measurements of one unchanged volume scatter."""

    cv: float = PAPER_CV
    sd_mm3: float = 0.0
    later_cv: float | None = None
    correlation: float = 0.0


@dataclass(frozen=True, slots=True)
class Change:
    """The later volume over the earlier, with its 95 % interval. None means unbounded."""

    earlier_mm3: float
    later_mm3: float
    ratio: float
    low: float
    high: float | None
    p: float
    category: Category
    model: ErrorModel
