"""One volume, of a lesion or of a sum of lesions, followed through a course."""

from bisect import bisect_right, insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from dicomnode.core.change import ALPHA, Category, Change, ErrorModel, compare, p_value, thresholds
from dicomnode.core.growth import DoublingTime, doubling_time
from dicomnode.core.nadir import p_against_minimum
from dicomnode.core.profile import Profile
from dicomnode.core.sizes import Method
from dicomnode.core.verdicts import Trend


@dataclass(frozen=True, slots=True)
class Reading:
    """A reliable volume at one visit, and how each lesion that adds to it was outlined."""

    visit: int
    day: int
    volume_mm3: float
    methods: Mapping[str, Method]

    def paired_methods(self, later: "Reading") -> Iterator[tuple[Method, Method]]:
        """Yield the earlier and the later method of each lesion that both readings outline."""
        for name, method in self.methods.items():
            if name in later.methods:
                yield method, later.methods[name]


class Doubt(Enum):
    """Why a response or a progression is borderline."""

    NADIR_BIAS = auto()
    OTHER_HAND = auto()
    UNLIKE_NADIR = auto()
    TINY_RETURN = auto()


@dataclass(frozen=True, slots=True)
class Judgement:
    """A trend with its grounds: the reading and the change that decided its category.

    `unlike` holds the earlier and later methods for which a change took the wider model.
    """

    trend: Trend
    against: Reading | None = None
    change: Change | None = None
    doubt: Doubt | None = None
    unlike: tuple[tuple[Method, Method], ...] = ()


class History:
    """The reliable readings of one volume so far, against which the next is judged."""

    def __init__(self, first_visit: int, profile: Profile) -> None:
        self.first_visit = first_visit
        self._profile = profile
        self._baseline: Reading | None = None
        self._previous: Reading | None = None
        self._nadir: Reading | None = None
        self._ascending_mm3: list[float] = []

    def add(self, reading: Reading) -> None:
        """Put a reading on record. No later one stands in for a baseline that was unreliable."""
        if reading.visit == self.first_visit:
            self._baseline = reading
        if self._nadir is None or reading.volume_mm3 < self._nadir.volume_mm3:
            self._nadir = reading
        self._previous = reading
        insort(self._ascending_mm3, reading.volume_mm3)

    def judge(self, now: Reading) -> Judgement:
        """Set a reading against those on record, without adding it to them."""
        if now.visit == self.first_visit:
            return Judgement(Trend(now.volume_mm3))
        baseline, previous, nadir = self._baseline, self._previous, self._nadir
        if previous is None or nadir is None:
            return Judgement(Trend(now.volume_mm3, Category.NE if now.volume_mm3 else Category.CR))

        references = {past.visit: past for past in (nadir, baseline, previous) if past}
        changes: dict[int, Change] = {}
        unlike: list[tuple[Method, Method]] = []
        for visit, past in references.items():
            if past.volume_mm3:
                pairs = [(a, b) for a, b in past.paired_methods(now) if not a.is_like(b)]
                model = self._profile.wider_model if pairs else self._profile.model
                changes[visit] = compare(past.volume_mm3, now.volume_mm3, model)
                unlike += pairs

        category, against = self._categorise(now, nadir, references, changes)
        change = changes.get(against.visit) if against else None
        nadir_p = self._nadir_p(changes.get(nadir.visit))
        doubt = self._doubt(now, category, against, change, nadir_p)
        trend = Trend(
            now.volume_mm3,
            category,
            borderline=doubt is not None,
            from_baseline=changes.get(self.first_visit),
            from_previous=changes.get(previous.visit),
            from_nadir=changes.get(nadir.visit),
            nadir_visit=nadir.visit,
            doubling_time=_doubling(previous, now, changes) or _doubling(nadir, now, changes),
            nadir_p=nadir_p,
            baseline_visit=baseline.visit if baseline else None,
            previous_visit=previous.visit,
        )
        return Judgement(trend, against, change, doubt, tuple(dict.fromkeys(unlike)))

    def _categorise(
        self,
        now: Reading,
        nadir: Reading,
        references: Mapping[int, Reading],
        changes: Mapping[int, Change],
    ) -> tuple[Category, Reading | None]:
        """Return the category, and the earlier reading that decides it."""
        if not now.volume_mm3:
            return Category.CR, self._baseline
        if not nadir.volume_mm3:
            return Category.PD, nadir
        # The nadir comes first. A larger volume can show growth that the nadir does not only where
        # the nadir took the wider model, and what outgrew a larger volume has progressed too.
        for visit, change in changes.items():
            if change.category is Category.PD:
                return Category.PD, references[visit]
        if self._baseline is None:
            return Category.NE, None
        return changes[self.first_visit].category, self._baseline

    def _nadir_p(self, from_nadir: Change | None) -> float | None:
        if from_nadir is None or from_nadir.ratio <= 1:
            return None
        # A scan far above the nadir could never have been the minimum, so it adds no bias.
        reach = thresholds(from_nadir.model, from_nadir.earlier_mm3).upper ** 2
        scans = bisect_right(self._ascending_mm3, reach * from_nadir.earlier_mm3)
        return p_against_minimum(from_nadir, scans) if scans > 1 else None

    def _doubt(
        self,
        now: Reading,
        category: Category,
        against: Reading | None,
        change: Change | None,
        nadir_p: float | None,
    ) -> Doubt | None:
        if against is None or category not in (Category.PR, Category.PD):
            return None
        if change is None:
            return Doubt.TINY_RETURN if _within_error(against, now, self._profile.model) else None
        if category is Category.PD and against is not self._nadir:
            return Doubt.UNLIKE_NADIR
        if category is Category.PD and nadir_p is not None and nadir_p >= ALPHA:
            return Doubt.NADIR_BIAS
        other_hand = any(a.may_be_another_hand(b) for a, b in against.paired_methods(now))
        if other_hand and _within_error(against, now, self._profile.wider_model):
            return Doubt.OTHER_HAND
        return None


def _within_error(past: Reading, now: Reading, model: ErrorModel) -> bool:
    return p_value(past.volume_mm3, now.volume_mm3, model) >= ALPHA


def _doubling(past: Reading, now: Reading, changes: Mapping[int, Change]) -> DoublingTime | None:
    change = changes.get(past.visit)
    return doubling_time(change, now.day - past.day) if change else None
