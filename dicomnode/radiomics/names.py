"""The names of the features, as PyRadiomics spells and orders them."""

from dicomnode.radiomics.settings import Settings

ORIGINAL = "original"

_SHAPE = """
    Elongation Flatness LeastAxisLength MajorAxisLength Maximum2DDiameterColumn
    Maximum2DDiameterRow Maximum2DDiameterSlice Maximum3DDiameter MeshVolume MinorAxisLength
    Sphericity SurfaceArea SurfaceVolumeRatio VoxelVolume
"""
_FIRSTORDER = """
    10Percentile 90Percentile Energy Entropy InterquartileRange Kurtosis Maximum
    MeanAbsoluteDeviation Mean Median Minimum Range RobustMeanAbsoluteDeviation RootMeanSquared
    Skewness TotalEnergy Uniformity Variance
"""
_GLCM = """
    Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation
    DifferenceAverage DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2
    InverseVariance JointAverage JointEnergy JointEntropy MCC MaximumProbability SumAverage
    SumEntropy SumSquares
"""
_GLDM = """
    DependenceEntropy DependenceNonUniformity DependenceNonUniformityNormalized
    DependenceVariance GrayLevelNonUniformity GrayLevelVariance HighGrayLevelEmphasis
    LargeDependenceEmphasis LargeDependenceHighGrayLevelEmphasis
    LargeDependenceLowGrayLevelEmphasis LowGrayLevelEmphasis SmallDependenceEmphasis
    SmallDependenceHighGrayLevelEmphasis SmallDependenceLowGrayLevelEmphasis
"""
_GLRLM = """
    GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
    HighGrayLevelRunEmphasis LongRunEmphasis LongRunHighGrayLevelEmphasis
    LongRunLowGrayLevelEmphasis LowGrayLevelRunEmphasis RunEntropy RunLengthNonUniformity
    RunLengthNonUniformityNormalized RunPercentage RunVariance ShortRunEmphasis
    ShortRunHighGrayLevelEmphasis ShortRunLowGrayLevelEmphasis
"""
_GLSZM = """
    GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
    HighGrayLevelZoneEmphasis LargeAreaEmphasis LargeAreaHighGrayLevelEmphasis
    LargeAreaLowGrayLevelEmphasis LowGrayLevelZoneEmphasis SizeZoneNonUniformity
    SizeZoneNonUniformityNormalized SmallAreaEmphasis SmallAreaHighGrayLevelEmphasis
    SmallAreaLowGrayLevelEmphasis ZoneEntropy ZonePercentage ZoneVariance
"""
_NGTDM = """
    Busyness Coarseness Complexity Contrast Strength
"""

FAMILIES = {
    "shape": tuple(_SHAPE.split()),
    "firstorder": tuple(_FIRSTORDER.split()),
    "glcm": tuple(_GLCM.split()),
    "gldm": tuple(_GLDM.split()),
    "glrlm": tuple(_GLRLM.split()),
    "glszm": tuple(_GLSZM.split()),
    "ngtdm": tuple(_NGTDM.split()),
}


def log_prefix(sigma_mm: float, settings: Settings) -> str:
    """Return what stands in place of "original" for a Laplacian of Gaussian.

    >>> log_prefix(1.5, Settings())
    'log-sigma-1-5-mm-3D'
    """
    dimensions = 2 if settings.filters_in_plane else 3
    return f"log-sigma-{str(sigma_mm).replace('.', '-')}-mm-{dimensions}D"


def feature_names(settings: Settings) -> tuple[str, ...]:
    """Return the keys that `extract` gives with these settings, in its order."""
    prefixes = ORIGINAL, *(log_prefix(mm, settings) for mm in settings.log_sigmas_mm)
    return tuple(
        f"{prefix}_{family}_{name}"
        for prefix in prefixes
        for family, names in FAMILIES.items()
        if family != "shape" or (settings.shape and prefix == ORIGINAL)
        for name in names
    )


FEATURE_NAMES = feature_names(Settings())
