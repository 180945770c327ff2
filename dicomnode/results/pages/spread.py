"""Decide whether a tumour's change can be placed, and say on which side it lies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dicomnode.core.change import ALPHA
from dicomnode.core.schwannoma import Shift, difference
from dicomnode.imaging.grid import Floats
from dicomnode.imaging.region import Region
from dicomnode.imaging.volume import Volume
from dicomnode.results.pages.story import Moment, Story, reference
from dicomnode.segment.errors import NotAssessedError

if TYPE_CHECKING:
    from dicomnode.segment.mixture.growth import GrowthMap

_SIDES = (("to the right", "to the left"), ("anterior", "posterior"), ("inferior", "superior"))
_LEAST_MOVE_MM = 0.3
"""The centre of a phantom that grew evenly can seem to move about this far, once aligned."""
_ONE_SIDED, _DISPLACED = 0.3, 1.3
"""The mean direction of a change has a length of 0 if it is even, a third if it tapers to nothing
on the far side, and 1 if it is all at one point. Only a shift can make it longer."""
_LEAST_COMPONENT = 0.5
_POSSIBLE = Shift.POSSIBLE_GROWTH, Shift.POSSIBLE_SHRINKAGE


@dataclass(frozen=True, slots=True)
class Spread:
    """What is said of where a tumour changed. A map's `title` and `overlay` may go with it."""

    sentence: str
    title: str = ""
    overlay: "GrowthMap | None" = None


@dataclass(frozen=True, slots=True)
class Side:
    """A direction in the patient, in words. A tumour `is_displaced` if its far side moved too."""

    name: str
    is_displaced: bool = False


def spread_of(story: Story, volume_of: Callable[[Moment], Volume]) -> Spread | None:
    """Compare a partial-volume outline with the story's "then". Other lesions give None."""
    then, now, change = story.then, story.now, reference(story.lesion.verdict.trend)[2]
    if then is None or (later := _fraction(now)) is None:
        return None
    if (earlier := _fraction(then)) is None:
        return unplaced(f"the scan of {then.date} has no partial-volume outline")
    if change is None:
        return unplaced("the two volumes cannot be compared")
    gain = difference(earlier.volume_mm3, later.volume_mm3, 0, change.model)
    if gain.shift is Shift.NONE or not (story.lesion.verdict.schwannoma or change.p < ALPHA):
        return unplaced(f"the difference from {then.date} is within measurement error")
    # Imported here because it is slow, and most reports have no such tumour.
    from dicomnode.segment.mixture.growth import growth_map

    try:
        overlay = growth_map(volume_of(then), earlier, volume_of(now), later)
    except NotAssessedError as error:
        return unplaced(str(error))
    what = "Growth" if gain.difference_mm3 > 0 else "Shrinkage"
    if story.lesion.verdict.schwannoma and gain.shift in _POSSIBLE:
        what = gain.shift.capitalize()
    side = side_of(overlay.earlier, overlay.later, gain.difference_mm3)
    since = f"{what} since {then.date}"
    if side is None:
        return Spread(f"{since} has no clear side.", f"{what}: no clear side", overlay)
    sentence = f"{since} is mostly {side.name}.".replace("to the ", "to the patient's ")
    if side.is_displaced:
        sentence += " The far side has moved the same way, so the tumour may have shifted."
        what += " or shift"
    return Spread(sentence, f"{what}: mostly {side.name}", overlay)


def unplaced(reason: str) -> Spread:
    """Say why nothing is claimed, given a clause."""
    return Spread(f"No map of growth: {reason}.")


def side_of(earlier: Region, later: Region, gained_mm3: float) -> Side | None:
    """Return the side on which aligned tumours differ, if one stands out."""
    # From the smaller one's centre, shrinkage is judged just as the growth that would undo it.
    centre_mm = np.array((earlier if gained_mm3 > 0 else later).centroid_mm)
    mean = (_outwards_mm3(later, centre_mm) - _outwards_mm3(earlier, centre_mm)) / gained_mm3
    length = float(np.linalg.norm(mean))
    if length < _ONE_SIDED or math.dist(earlier.centroid_mm, later.centroid_mm) < _LEAST_MOVE_MM:
        return None
    axes = [axis for axis in np.argsort(-abs(mean)) if abs(mean[axis]) > _LEAST_COMPONENT * length]
    name = " and ".join(_SIDES[axis][int(mean[axis] > 0)] for axis in axes[:2])
    return Side(name, length > _DISPLACED)


def _fraction(moment: Moment) -> Region | None:
    outline = moment.lesion.outline
    if moment.others or moment.lesion.verdict.includes or not (outline and outline.made):
        return None
    return outline.made.fraction


def _outwards_mm3(region: Region, centre_mm: Floats) -> Floats:
    """Sum the directions from a centre to each voxel, weighted by the tumour that it holds."""
    total = np.zeros(3)
    for section in region.sections:
        patch = section.patch
        offsets_mm = (
            np.argwhere(patch.pixels) @ region.lattice.steps_mm + patch.origin_mm - centre_mm
        )
        ways = offsets_mm / np.linalg.norm(offsets_mm, axis=1, keepdims=True).clip(1e-6)
        total += section.thickness_mm * (patch.pixels[patch.pixels > 0] @ ways)
    return total * region.lattice.pixel_area_mm2 / region.full
