"""Radiomic features of a lesion, and response models on them."""

from typing import TYPE_CHECKING

from dicomnode.radiomics.names import FEATURE_NAMES, feature_names
from dicomnode.radiomics.settings import (
    Aggregation,
    Convention,
    FeatureError,
    Interpolator,
    Settings,
)

if TYPE_CHECKING:
    import SimpleITK as sitk

__all__ = [
    "FEATURE_NAMES",
    "Aggregation",
    "Convention",
    "FeatureError",
    "Interpolator",
    "Settings",
    "extract",
    "feature_names",
]

_DEFAULTS = Settings()


def extract(
    image: "sitk.Image",
    mask: "sitk.Image",
    settings: Settings | None = None,
    *,
    label: int | None = None,
) -> dict[str, float]:
    """Return a lesion's features under PyRadiomics' names: 107 of them by default.

    The lesion is where the mask is not 0. A mask with several labels needs `label` to choose one.
    A feature that the lesion leaves undefined is NaN. Bad input raises `FeatureError`.
    """
    from dicomnode.radiomics.engine.features import features_of

    return features_of(image, mask, settings or _DEFAULTS, label)
