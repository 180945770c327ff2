"""Align two scans of one patient."""

from dataclasses import dataclass

from dicomnode.imaging.grid import Floats, Grid
from dicomnode.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class Alignment:
    """How the places of two scans correspond."""

    earlier: Grid
    later: Grid
    same_anatomy: bool | None = None
    volumes: tuple[Volume, Volume] | None = None

    def to_later(self, points_mm: Floats) -> Floats:
        """Return where points (n, 3) of the earlier scan lie in the later one."""
        return points_mm

    def to_earlier(self, points_mm: Floats) -> Floats:
        """Return where points (n, 3) of the later scan lie in the earlier one."""
        return points_mm


def align(earlier: Volume, later: Volume) -> Alignment:
    """Align by patient coordinates."""
    return Alignment(earlier.grid, later.grid, None, (earlier, later))


def unregistered(earlier: Grid, later: Grid) -> Alignment:
    """Align by patient coordinates alone, where the pixels cannot be decoded."""
    return Alignment(earlier, later)
