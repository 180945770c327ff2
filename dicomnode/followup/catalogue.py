"""The images on record, as the follow-up needs to look them up."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from dicomnode.followup.scan import Scan
from dicomnode.read.header import Header
from dicomnode.read.outlines import Drawing
from dicomnode.read.series import stacks_of
from dicomnode.read.stack import Stack


class ImageIndex(Protocol):
    """Storage that knows the usable images by study, series and instance."""

    def series_in(self, study_uid: str) -> Collection[str]:
        """Return the series of a study."""

    def series_named(self, series_uids: Collection[str], image_uids: Collection[str]) -> set[str]:
        """Return those of these series that are here, and the series of these images."""

    def headers(self, series_uid: str) -> Sequence[Header]:
        """Return the images of a series."""


class MemoryIndex:
    """An ImageIndex of headers that were read from folders."""

    def __init__(self, images: Iterable[Header]) -> None:
        self._series = defaultdict[str, list[Header]](list)
        self._studies = defaultdict[str, set[str]](set)
        self._instances = defaultdict[str, set[str]](set)
        for image in images:
            self._series[image.series_uid].append(image)
            self._studies[image.study_uid].add(image.series_uid)
            self._instances[image.uid].add(image.series_uid)

    def series_in(self, study_uid: str) -> Collection[str]:
        return self._studies.get(study_uid, ())

    def series_named(self, series_uids: Collection[str], image_uids: Collection[str]) -> set[str]:
        here = {uid for uid in series_uids if uid in self._series}
        return here.union(*(self._instances.get(uid, ()) for uid in image_uids))

    def headers(self, series_uid: str) -> Sequence[Header]:
        return self._series.get(series_uid, ())


class Catalogue:
    """Stacks from an index. Each series is sorted once, so use a new one when images arrive."""

    def __init__(self, index: ImageIndex) -> None:
        self._index = index
        self._stacks: dict[str, list[Stack]] = {}

    def candidates(self, drawing: Drawing, study_uid: str) -> list[Stack]:
        """Return the stacks that an outline object refers to, or else those of its study."""
        image_uids = {uid for uid, _ in drawing.references}
        series = self._index.series_named(drawing.series_uids, image_uids)
        series_uids = sorted(series or self._index.series_in(study_uid))
        return [stack for series_uid in series_uids for stack in self._stacks_in(series_uid)]

    def stack_of(self, scan: Scan) -> Stack:
        """Return the stack that a scan describes."""
        return self._stacks_in(scan.series_uid)[scan.stack_number]

    def _stacks_in(self, series_uid: str) -> list[Stack]:
        if series_uid not in self._stacks:
            self._stacks[series_uid] = stacks_of(self._index.headers(series_uid))
        return self._stacks[series_uid]
