"""Find the enhancing masses that a box or a point is about, roughly."""

import numpy as np
from scipy import ndimage

from dicomnode.imaging.grid import Floats
from dicomnode.segment.errors import NotAssessedError
from dicomnode.segment.mixture.voxels import Mask, blurred, faces, filled, grown, window_of

NO_TUMOUR = "nothing there enhances clearly enough to be told from its surroundings"
_LEAST_PEAK = 3.0
"""How far a mass must stand out once smoothed, in widths of the noise before smoothing."""
_SMALLEST_COMPANION = 1 / 16


def smoothed(values: Floats) -> Floats:
    """Take enough noise out of each slice that a threshold leaves no specks."""
    return blurred(values, (0, 0.6, 0.6))


def bright_masses(values: Floats, off_centre: Floats, within: Mask) -> tuple[Mask, Mask]:
    """Return the mass that is brightest for its place, and all that is about as bright.

    `off_centre` is each voxel's squared distance from where the tumour is expected, 1 being as
    far as it is likely to reach.
    """
    smooth = smoothed(values)
    base = np.quantile(smooth[faces(values.shape)], 0.75)
    scores = np.where(within, (smooth - base) / (1 + off_centre), -np.inf)
    peak = np.unravel_index(scores.argmax(), scores.shape)
    level = smooth[peak]
    # For Gaussian noise, the median difference of two voxels is 0.95 widths.
    steps = np.diff(values, axis=1 + int(np.argmax(values.shape[1:])))
    if level - base <= _LEAST_PEAK * np.median(np.abs(steps)):
        raise NotAssessedError(NO_TUMOUR)
    for _ in range(3):
        bright = smooth > (level + base) / 2
        labels, _ = ndimage.label(bright)
        mass = labels == labels[peak]
        level = min(np.quantile(smooth[mass], 0.75), level)
    return mass, bright


def chosen_masses(main: Mask, bright: Mask, box: Mask) -> list[Mask]:
    """Return the masses that a box is about.

    A box around one mass is about that mass. A box with none in its middle is about all that it
    holds, but for specks and what passes through a corner.
    """
    labels, _ = ndimage.label(bright)
    sizes = np.bincount(labels[box], minlength=labels.max() + 1)
    sizes[0] = 0
    window = window_of(box)
    middle = np.array([(each.start + each.stop - 1) / 2 for each in window])
    half = np.array([(each.stop - each.start) / 2 for each in window])
    numbers = np.flatnonzero(sizes >= max(_SMALLEST_COMPANION * sizes.max(), 4))
    numbers = np.union1d(numbers, labels[main][:1])
    if len(numbers) > 12:
        raise NotAssessedError("the box holds many bright things, and none is plainly the tumour")
    masses = [labels == number for number in numbers]
    central = [mass for mass in masses if _spans(mass & box, middle) and _holds(mass, middle)]
    if central and (central[0] & box).sum() == sizes.max():
        return central[:1]

    def is_meant(mass: Mask) -> bool:
        offsets = np.abs(np.argwhere(mass & box).mean(axis=0) - middle) / half
        passes = (mass & ~grown(box)).any() or (mass & faces(box.shape)).any()
        is_aside = (offsets > 0.5).sum() >= 2 or (passes and offsets.max() > 0.6)
        return not (is_aside and (central or passes))

    return [mass for mass in masses if is_meant(mass)] or [main]


def _spans(mass: Mask, point: Floats) -> bool:
    spans = zip(window_of(mass), point, strict=True)
    return all(span.start - 1 <= at <= span.stop for span, at in spans)


def _holds(mass: Mask, point: Floats) -> bool:
    return bool(grown(filled(mass))[tuple(np.rint(point).astype(int))])
