"""One lesion's features, part by part. A part that cannot be computed leaves the others."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from dicomnode.followup.radiomics.crop import Outlined
from dicomnode.followup.radiomics.plan import ARTERIAL, CHANGE, DELTA, NON_CONTRAST, Plan
from dicomnode.radiomics import FeatureError, extract, feature_names
from dicomnode.radiomics.models.model import NotComputable, Score
from dicomnode.radiomics.rectal.features import rectal_features
from dicomnode.read.errors import UnreadableError, failing_alone

OWN, PHASES, BETWEEN_VISITS = "Features", "Delta features", "Changes between visits"


@dataclass(frozen=True, slots=True)
class Features:
    """Values by name, NaN where the lesion leaves one undefined. The texts are sentences."""

    values: Mapping[str, float] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    score: Score | NotComputable | None = None

    @classmethod
    def lacking(cls, part: str, why: object) -> "Features":
        """Say why a part is missing."""
        return cls(problems=(f"{part} are not computable. {why}",))

    def __or__(self, other: "Features") -> "Features":
        return Features(
            {**self.values, **other.values},
            (*self.problems, *other.problems),
            tuple(dict.fromkeys((*self.remarks, *other.remarks))),
        )

    def scored(self, plan: Plan) -> "Features":
        """Add the model's score, if there is a model."""
        if plan.model is None:
            return self
        score = plan.model.score(self.values, plan.settings_text)
        if isinstance(score, NotComputable) and not set(plan.model.features) <= set(self.values):
            score = NotComputable(" ".join([score.reason, *self.problems]))
        return replace(self, score=score)


def attempt(part: str, work: Callable[[], Features]) -> Features:
    """Return what the work gives, or why it cannot be done."""
    try:
        with failing_alone():
            try:
                return work()
            except FeatureError as error:
                return Features.lacking(part, error)
    except UnreadableError as error:
        return Features.lacking(part, error)


def own_features(plan: Plan, lesion: Outlined) -> Features:
    """Return the features of a lesion on the scan that it was outlined on."""
    found = Features(extract(lesion.image, lesion.mask, plan.settings), remarks=lesion.remarks)
    if not plan.wanted.rectal:
        return found
    try:
        rectal = rectal_features(lesion.image, lesion.mask)
    except FeatureError as error:
        return found | Features.lacking("Rectal features", error)
    return found | Features({name: math.nan if v is None else v for name, v in rectal.items()})


def phase_features(plan: Plan, arterial: Outlined, non_contrast: Outlined) -> Features:
    """Return arterial minus non-contrast. There is no such shape: it is the same lesion."""
    settings = replace(plan.phase_settings, shape=plan.settings.shape and plan.wanted.per_phase)
    after, before = (extract(each.image, each.mask, settings) for each in (arterial, non_contrast))
    values = {}
    if plan.wanted.delta:
        values = {DELTA + n: after[n] - before[n] for n in after if "_shape_" not in n}
    if plan.wanted.per_phase:
        values |= {ARTERIAL + name: value for name, value in after.items()}
        values |= {NON_CONTRAST + name: value for name, value in before.items()}
    return Features(values, remarks=(*arterial.remarks, *non_contrast.remarks))


def change_features(plan: Plan, now: Features, before: Features) -> Features:
    """Return this visit's features minus an earlier one's."""
    if not (now.values and before.values):
        return Features.lacking(BETWEEN_VISITS, "One of the two visits has no features.")
    names = feature_names(plan.settings)
    return Features({CHANGE + name: now.values[name] - before.values[name] for name in names})
