"""Whether the images at hand show all of an outline."""

import numpy as np

from dicomnode.imaging.grid import GAP_FACTOR
from dicomnode.imaging.placing import corner_on_grid
from dicomnode.imaging.region import Region
from dicomnode.read.errors import UnreadableError
from dicomnode.read.layout import LaidOut
from dicomnode.read.source import Source

_STRAY_SHARE = 0.05


def check_inside(outline: LaidOut, source: Source) -> None:
    """Refuse an outline that lies where its images are not, unless missing slices explain it."""
    explained = source.missing or not source.by_uid
    if outline.out_of_view > _STRAY_SHARE or (outline.beyond_ends > _STRAY_SHARE and not explained):
        share = max(outline.out_of_view, outline.beyond_ends)
        raise UnreadableError(
            f"Outline {outline.description.number} lies outside its images ({share:.0%} of it), "
            "so the object's geometry cannot be trusted."
        )


def cut_short(region: Region, shown: Region, source: Source) -> str | None:
    """Say why more of a lesion may lie beyond what was measured, if it may."""
    grid = source.stack.grid
    if region.lattice.is_parallel_to(grid.lattice):
        heights = np.array([s.patch.origin_mm for s in region.sections]) @ grid.lattice.normal
        on_own_grid = not grid.on_slices(heights).any()
        absent = grid.slabs.holding(heights) < 0 if on_own_grid else ~grid.on_slices(heights)
        if source.missing and absent.any():
            return "lies on slices that have not arrived"
    corners = np.array([corner_on_grid(section, grid) for section in shown.sections])
    stops = corners[:, 1:] + [section.patch.shape for section in shown.sections]
    first, last = corners[0, 0], corners[-1, 0]
    at_side = corners[:, 1:].min() == 0 or (stops >= (grid.rows, grid.columns)).any()
    if at_side or first == 0 or last == len(grid) - 1:
        return "touches the edge of the scan"
    widest = np.diff(grid.slabs.offsets_mm[first - 1 : last + 2]).max() / grid.step_mm
    if widest > GAP_FACTOR + 0.01 or (source.missing and widest > 1.5):
        return "borders a gap in the scan"
    return None


def no_slice_is_due(shown: Region, source: Source) -> bool:
    """Tell whether a lesion's slices, and one beyond each end, are neighbours in the series.

    While a series is arriving, the nearest slice at hand need not be the next one.
    """
    stack, grid = source.stack, source.stack.grid
    first, last = (corner_on_grid(shown.sections[end], grid)[0] for end in (0, -1))
    if first == 0 or last == len(grid) - 1:
        return False
    around = stack.slices[first - 1 : last + 2]
    if len({each.header.uid for each in around}) == 1:
        return True
    image = around[0].image
    stated_mm = image.spacing_between_slices_mm or image.acquisition.thickness_mm or 0.0
    steps = np.diff(grid.slabs.offsets_mm[first - 1 : last + 2])
    numbers = np.diff([each.image.instance_number or 0 for each in around])
    return bool((np.abs(numbers) == 1).all() or np.allclose(steps, stated_mm, rtol=0.02))
