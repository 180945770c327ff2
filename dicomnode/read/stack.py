"""A stack: the slices of one series that make one volume."""

from dataclasses import dataclass

from dicomnode.imaging.grid import Grid
from dicomnode.read.header import Header, Image


@dataclass(frozen=True, slots=True)
class Slice:
    """One frame of one image. `frame_number` counts from 1, and is None in a classic image."""

    header: Header
    image: Image
    frame_number: int | None

    @property
    def key(self) -> tuple[str, int | None]:
        """The SOP Instance UID and frame number by which other objects refer to this slice."""
        return self.header.uid, self.frame_number


@dataclass(frozen=True, slots=True, eq=False)
class Stack:
    """Slices in the order of their grid. `number` counts the series' stacks from 0."""

    grid: Grid
    slices: tuple[Slice, ...]
    number: int = 0
