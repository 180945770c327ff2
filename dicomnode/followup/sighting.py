"""One lesion as one visit shows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dicomnode.core.sizes import Size
from dicomnode.followup.assessment import Outline
from dicomnode.followup.scan import Scan
from dicomnode.imaging.correspondence import Spot
from dicomnode.imaging.measures import Measures
from dicomnode.read.outlines import Description


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    """An outline with what it says of itself. An absent lesion's outline has no regions.

    `tracking_uids` are those that the lesion's outlines carry. `doubt` completes the sentence
    "The lesion ..." where its size cannot be relied on.
    """

    description: Description
    tracking_uids: tuple[str, ...]
    scan: Scan
    outline: Outline
    doubt: str | None = None

    @classmethod
    def of_fragments(cls, fragments: Sequence["Sighting"]) -> "Sighting":
        """Join the fragments of a lesion, which are on one scan, under the largest's name."""
        if len(fragments) == 1:
            return fragments[0]
        ordered = sorted(fragments, key=lambda each: -each.outline.measures.volume_mm3)
        outlines = [each.outline for each in ordered]
        outline = replace(
            outlines[0],
            measures=Measures.of_parts([each.measures for each in outlines]),
            regions=tuple(region for each in outlines for region in each.regions),
            uncertain=any(each.uncertain for each in outlines),
            parts=tuple(part for each in outlines for part in each.parts),
            keys=tuple(key for each in outlines for key in each.keys),
        )
        uids = tuple(dict.fromkeys(uid for each in ordered for uid in each.tracking_uids))
        doubt = next(filter(None, (each.doubt for each in ordered)), None)
        return cls(ordered[0].description, uids, ordered[0].scan, outline, doubt)

    @property
    def spot(self) -> Spot | None:
        """The lesion as the matcher takes it, unless it is absent."""
        measures = self.outline.measures
        if measures.centroid_mm is None:
            return None
        return Spot(
            measures.centroid_mm,
            measures.volume_mm3,
            self.outline.regions,
            self.description.label,
            alone=bool(self.tracking_uids),
        )

    def size(self, *, doubtful: bool = False) -> Size:
        """Return what the criteria are given. RECIST adds up the diameters of fragments."""
        outline = self.outline
        return Size(
            outline.measures.volume_mm3,
            math.fsum(part.long_axis_mm for part in outline.parts),
            math.fsum(part.short_axis_mm for part in outline.parts),
            outline.method,
            outline.uncertain,
            fragments=max(len(outline.parts), 1),
            doubtful=doubtful,
            slices=max((len(region.sections) for region in outline.regions), default=None),
            slice_thickness_mm=self.scan.acquisition.thickness_mm,
        )
