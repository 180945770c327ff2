"""The features of segments and ROIs as they were drawn, without following any lesion."""

from collections.abc import Iterator
from functools import partial

from dicomnode.followup.catalogue import Catalogue
from dicomnode.followup.coverage import cut_short
from dicomnode.followup.radiomics.crop import crop
from dicomnode.followup.radiomics.features import (
    BETWEEN_VISITS,
    OWN,
    PHASES,
    Features,
    attempt,
    own_features,
)
from dicomnode.followup.radiomics.plan import Plan
from dicomnode.imaging.placing import place
from dicomnode.radiomics import FeatureError
from dicomnode.read.header import Header
from dicomnode.read.layout import LaidOut, lay_out, read_drawing
from dicomnode.read.outlines import Wanted
from dicomnode.read.pixels import volume_of
from dicomnode.read.source import IMAGES_MISSING, Source, find_source

_NOT_FOLLOWED = "They need a lesion of a dated study, and not an outline as drawn."


def features_as_drawn(
    header: Header, catalogue: Catalogue, wanted: Wanted, plan: Plan
) -> Iterator[tuple[Header, str, Features]]:
    """Yield for each wanted outline of an object one of its images, its name and its features."""
    drawing = read_drawing(header)
    source = find_source(drawing, header, catalogue.candidates(drawing, header.study_uid))
    if source is None:
        raise FeatureError(IMAGES_MISSING)
    for outline in lay_out(drawing, source, wanted):
        if wanted(outline.description):
            found = attempt(OWN, partial(_features, outline, source, plan))
            yield source.stack.slices[0].header, outline.description.name, found.scored(plan)


def _features(outline: LaidOut, source: Source, plan: Plan) -> Features:
    if outline.region is None:
        raise FeatureError(f"The outline was left out: {outline.skipped or 'it is empty'}.")
    if share := max(outline.beyond_ends, outline.out_of_view):
        raise FeatureError(f"The images here lack {share:.1%} of the outline.")
    if not (region := place(outline.region, source.stack.grid)).sections:
        raise FeatureError("The outline holds no voxel of the images.")
    found = own_features(plan, crop(volume_of(source.stack), [region], plan.settings))
    if why := cut_short(outline.region, region, source):
        found |= Features(remarks=(f"The outline {why}.",))
    if plan.needs_phases:
        found |= Features.lacking(PHASES, _NOT_FOLLOWED)
    if plan.wanted.change:
        found |= Features.lacking(BETWEEN_VISITS, _NOT_FOLLOWED)
    return found
