"""Exponential growth between two visits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DoublingTime:
    """The days a volume takes to double, with its 95 % interval. None means unbounded."""

    days: float
    low_days: float
    high_days: float | None
