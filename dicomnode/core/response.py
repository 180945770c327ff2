"""The volumetric response over a course: for each lesion, and for the sum of the baseline's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dicomnode.core.change import Category, ChangeError, check_volume
from dicomnode.core.explanation import Findings, notes, reason
from dicomnode.core.history import History, Judgement, Reading
from dicomnode.core.profile import Profile
from dicomnode.core.sizes import LesionFacts, Size, VisitSizes
from dicomnode.core.verdicts import LesionVerdict, Status, Trend, VisitVerdict


def judge_course(
    visits: Sequence[VisitSizes],
    profile: Profile,
    facts: Mapping[str, LesionFacts] = {},
    treatment_day: int | None = None,
) -> list[VisitVerdict]:
    """Return a verdict for each visit, which depends only on that visit and those before it.

    The visits are in order, and the first is the baseline. Visits out of order, or a number that
    is no volume, raise `ChangeError`.

    >>> from dicomnode.core.profile import DEFAULT_PROFILE
    >>> visits = [VisitSizes(0, {"Liver": Size(8000)}), VisitSizes(60, {"Liver": Size(3000)})]
    >>> judge_course(visits, DEFAULT_PROFILE)[-1].total.category.value
    'PR'
    """
    if not visits:
        return []
    _check(visits)
    course = _Course(visits[0], profile)
    return [course.judge(index, visit) for index, visit in enumerate(visits)]


def _check(visits: Sequence[VisitSizes]) -> None:
    for index, visit in enumerate(visits):
        if index and visit.day < visits[index - 1].day:
            raise ChangeError(f"Visit {index + 1} is dated before visit {index}.")
        for name, size in visit.sizes.items():
            check_volume(size.volume_mm3 or 0, f"The volume of {name} at visit {index + 1}")


class _Course:
    """The histories of a course's lesions and of their sum, fed one visit after another."""

    def __init__(self, baseline: VisitSizes, profile: Profile) -> None:
        self._profile = profile
        self._summed = [name for name, size in baseline.sizes.items() if size.volume_mm3]
        self._sum = History(0, profile.for_sum(max(len(self._summed), 1)))
        self._lesions: dict[str, History] = {}

    def judge(self, index: int, visit: VisitSizes) -> VisitVerdict:
        for name, size in visit.sizes.items():
            if size.volume_mm3 and name not in self._lesions:
                self._lesions[name] = History(index, self._profile)
        lesions = {name: self._judge_lesion(name, index, visit) for name in self._lesions}
        unmeasured = [name for name in self._lesions if not _is_reliable(visit.sizes.get(name))]
        gaps = [name for name in unmeasured if self._lesions[name].first_visit == 0]
        newcomers = {
            name: history.first_visit
            for name, history in self._lesions.items()
            if history.first_visit and lesions[name].trend.category is not Category.CR
        }
        total = self._judge_sum(index, visit, is_whole=not gaps)
        if newcomers and total.trend.category is Category.CR:
            total = replace(total, trend=replace(total.trend, category=Category.PR))

        findings = Findings(index, total, lesions, self._summed, unmeasured, gaps, newcomers)
        verdicts = {
            name: LesionVerdict(self._status(name, index, visit.sizes.get(name)), judged.trend)
            for name, judged in lesions.items()
        }
        for name, size in visit.sizes.items():
            if name not in verdicts:
                # It has only ever been empty, so it has no past and is not followed.
                status = Status.NOT_ASSESSED if size.uncertain else Status.ABSENT
                verdicts[name] = LesionVerdict(status, Trend(0.0))
        return VisitVerdict(verdicts, total.trend, reason(findings), notes(findings, self._profile))

    def _judge_lesion(self, name: str, index: int, visit: VisitSizes) -> Judgement:
        history, size = self._lesions[name], visit.sizes.get(name)
        if size is None or size.uncertain or size.volume_mm3 is None:
            category = None if index == history.first_visit else Category.NE
            return Judgement(Trend(size.volume_mm3 if size else None, category))
        reading = _reading(index, visit.day, {name: size})
        judgement = history.judge(reading)
        history.add(reading)
        return judgement

    def _judge_sum(self, index: int, visit: VisitSizes, *, is_whole: bool) -> Judgement:
        sizes = {name: visit.sizes[name] for name in self._summed if name in visit.sizes}
        reading = _reading(index, visit.day, sizes)
        judgement = self._sum.judge(reading)
        if is_whole and self._summed:
            self._sum.add(reading)
            return judgement
        trend = judgement.trend
        if trend.category is Category.PD:
            # The lesions left out could only add to it. Still, a remainder is never shown as a sum.
            proven = Trend(None, Category.PD, trend.borderline, nadir_visit=trend.nadir_visit)
            return replace(judgement, trend=proven)
        return Judgement(Trend(None, Category.NE if index else None))

    def _status(self, name: str, index: int, size: Size | None) -> Status:
        if size is None:
            return Status.NOT_ASSESSED
        if index == self._lesions[name].first_visit:
            return Status.NEW if index else Status.BASELINE
        return Status.MATCHED if size.volume_mm3 or size.uncertain else Status.ABSENT


def _is_reliable(size: Size | None) -> bool:
    return size is not None and not size.uncertain and size.volume_mm3 is not None


def _reading(index: int, day: int, sizes: Mapping[str, Size]) -> Reading:
    """Return the sum of the reliable sizes. A lesion that is gone has no outline, so no method."""
    present = {name: size for name, size in sizes.items() if size.volume_mm3 and not size.uncertain}
    volume_mm3 = math.fsum(size.volume_mm3 or 0 for size in present.values())
    return Reading(index, day, volume_mm3, {name: size.method for name, size in present.items()})
