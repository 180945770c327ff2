"""The sizes of one outline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicomnode.core.change import effective_diameter_mm
from dicomnode.imaging.grid import Point, as_point


@dataclass(frozen=True, slots=True)
class Chord:
    """A straight line between two points on the border of an outline."""

    start_mm: Point
    end_mm: Point

    @property
    def length_mm(self) -> float:
        """The distance between the end points."""
        return math.dist(self.start_mm, self.end_mm)


@dataclass(frozen=True, slots=True)
class Axes:
    """The longest chord in the acquisition plane, and the longest across it on the same slice."""

    long: Chord
    short: Chord

    @property
    def rank(self) -> tuple[float, float]:
        """An order in which equal long axes are told apart by their short axes, not by chance."""
        return round(self.long.length_mm, 4), round(self.short.length_mm, 4)


@dataclass(frozen=True, slots=True)
class Measures:
    """Volume, centre and axes. An empty outline has a volume of zero and nothing else."""

    volume_mm3: float = 0.0
    centroid_mm: Point | None = None
    axes: Axes | None = None

    @property
    def effective_diameter_mm(self) -> float:
        """The diameter of the sphere with this volume."""
        return effective_diameter_mm(self.volume_mm3)

    @property
    def long_axis_mm(self) -> float:
        """The length of the long axis."""
        return self.axes.long.length_mm if self.axes else 0.0

    @property
    def short_axis_mm(self) -> float:
        """The length of the short axis."""
        return self.axes.short.length_mm if self.axes else 0.0

    @classmethod
    def of_parts(cls, parts: Sequence["Measures"]) -> "Measures":
        """Join the measures of parts that do not overlap. No axis crosses from part to part."""
        centres = [part.centroid_mm for part in parts if part.centroid_mm]
        if not centres:
            return cls()
        volumes = [part.volume_mm3 for part in parts if part.centroid_mm]
        axes = max((p.axes for p in parts if p.axes), key=lambda axes: axes.rank, default=None)
        return cls(math.fsum(volumes), as_point(np.average(centres, 0, volumes)), axes)
