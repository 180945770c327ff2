"""The settings under which a course is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dicomnode.core.change import PAPER_CV, ErrorModel

# Both are checked against LIDC's readers: see docs/change-model.md.
_LIKE_METHODS = ErrorModel(PAPER_CV, sd_mm3=30.0)
_UNLIKE_METHODS = ErrorModel(0.22, sd_mm3=30.0)


@dataclass(frozen=True, slots=True)
class Profile:
    """A named pair of error models: for outlines made alike, and for those of unlike methods."""

    name: str
    model: ErrorModel = _LIKE_METHODS
    wider_model: ErrorModel = _UNLIKE_METHODS

    def for_sum(self, lesions: int) -> "Profile":
        """Return the profile for a sum of lesions, whose errors in one scan go the same way."""
        return replace(
            self,
            model=replace(self.model, sd_mm3=lesions * self.model.sd_mm3),
            wider_model=replace(self.wider_model, sd_mm3=lesions * self.wider_model.sd_mm3),
        )


DEFAULT_PROFILE = Profile("solid-tumour")
PROFILES: Mapping[str, Profile] = {DEFAULT_PROFILE.name: DEFAULT_PROFILE}
