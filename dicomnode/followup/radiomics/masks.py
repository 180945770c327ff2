"""The features of each label of a mask in NIfTI, NRRD or MetaImage."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from dicomnode.followup.folders import files_in
from dicomnode.followup.radiomics.carry import Carrier
from dicomnode.followup.radiomics.crop import Outlined, whole_image
from dicomnode.followup.radiomics.features import (
    OWN,
    PHASES,
    Features,
    attempt,
    own_features,
    phase_features,
)
from dicomnode.followup.radiomics.plan import Plan
from dicomnode.imaging.itk import image_of_regions, volume_of_image
from dicomnode.imaging.region import Region
from dicomnode.radiomics import FeatureError
from dicomnode.radiomics.engine.lesion import lesion_of
from dicomnode.read.case_list import Case
from dicomnode.read.errors import MOST_LESIONS, UnreadableError
from dicomnode.read.image_file import choose_stack, is_image_file, read_image_file, stacks_among
from dicomnode.read.index import read_header
from dicomnode.read.pixels import volume_of

_AIR_HU = -500


def features_by_label(case: Case, plan: Plan) -> dict[int, Features]:
    """Return each label's features. The image is the arterial phase where the case has two."""
    assert case.mask
    image, mask, read = _read(*case.images), _read(case.mask), cache(_read)

    @cache
    def carrier(plain: Path) -> Carrier:
        # These formats name no modality, but only CT has air below 0.
        modality = "CT" if sitk.GetArrayViewFromImage(image).min() < _AIR_HU else "MR"
        volumes = (volume_of_image(each, modality) for each in (image, read(plain)))
        return Carrier(*volumes, same_frame=True)

    def both_phases(arterial: Outlined, label: int) -> Features:
        if case.non_contrast is None:
            raise FeatureError("Give the non-contrast phase: --non-contrast, or that column.")
        plain = read(case.non_contrast)
        if case.non_contrast_mask:
            return phase_features(
                plan, arterial, _label(plain, read(case.non_contrast_mask), label)
            )
        carried = carrier(case.non_contrast).carry([_region(arterial)], "the non-contrast phase")
        drawn = image_of_regions({1: carried.regions[0]}, plain)
        remark = f"The non-contrast phase is {case.non_contrast.name}, {carried.remark}."
        return phase_features(plan, arterial, Outlined(plain, drawn, (remark,)))

    def features(label: int) -> Features:
        lesion = _label(image, mask, label)
        found = own_features(plan, lesion)
        if plan.needs_phases:
            found |= attempt(PHASES, partial(both_phases, lesion, label))
        return found

    labels = _labels(mask) if case.label is None else [case.label]
    return {label: attempt(OWN, partial(features, label)) for label in labels}


def _read(*paths: Path) -> sitk.Image:
    try:
        if len(paths) == 1 and is_image_file(paths[0]):
            return read_image_file(paths[0])
        stacks = stacks_among(map(read_header, files_in(paths)[0]))
        if len(stacks) > 1:
            raise UnreadableError(f"It holds {len(stacks)} scans. Give the one that was outlined.")
        return whole_image(volume_of(choose_stack(stacks)))
    except UnreadableError as error:
        raise FeatureError(f"{paths[0]}: {error}") from None


def _labels(mask: sitk.Image) -> list[int]:
    values = sitk.GetArrayViewFromImage(mask)
    found = np.unique(values[values != 0])
    if not len(found):
        raise FeatureError("The mask is empty.")
    if len(found) > MOST_LESIONS or (found % 1 != 0).any() or found[0] < 0:
        raise FeatureError(
            f"The mask must hold at most {MOST_LESIONS:,} labels, each a whole number above 0. "
            "It may be an image, or a map of probabilities."
        )
    return [int(each) for each in found]


def _label(image: sitk.Image, mask: sitk.Image, label: int) -> Outlined:
    """Put one label on the image's own grid, from which the mask's may be cropped or flipped."""
    lesion = lesion_of(image, mask, label)
    return Outlined(lesion.image, lesion.mask(lesion.image.GetSize()))


def _region(lesion: Outlined) -> Region:
    mask = volume_of_image(lesion.mask, "")
    voxels = np.array([mask.plane(index) > 0 for index in range(len(mask.grid))], np.uint8)
    return Region.on_grid(mask.grid, voxels)
