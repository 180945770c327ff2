"""A stack: the slices of one series that make one volume."""

from dataclasses import dataclass
from functools import cached_property

from dicomnode.imaging.grid import Grid
from dicomnode.read.header import Header, Image, Patient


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


@dataclass(frozen=True, eq=False)
class Stack:
    """Slices in the order of their grid. `number` counts the series' stacks from 0.

    `series_images` are the UIDs of all the images at hand of the series, localisers included.
    """

    grid: Grid
    slices: tuple[Slice, ...]
    number: int = 0
    series_images: frozenset[str] = frozenset()

    @cached_property
    def _indices(self) -> dict[tuple[str, int | None], int]:
        return {each.key: index for index, each in enumerate(self.slices)}

    @cached_property
    def uids(self) -> frozenset[str]:
        """The SOP Instance UIDs of the images."""
        return frozenset(each.header.uid for each in self.slices)

    @property
    def patients(self) -> frozenset[Patient]:
        """The identities that the images state."""
        return frozenset(each.header.patient for each in self.slices)

    def index_of(self, reference: tuple[str, int | None]) -> int | None:
        """Return the slice referred to. Some writers give a classic image a frame number."""
        return self._indices.get(reference, self._indices.get((reference[0], None)))
