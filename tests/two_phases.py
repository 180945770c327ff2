"""An exam of two phases with a lesion in the liver, and its features by a route of their own."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import SimpleITK as sitk

from dicomnode.demo.anatomy import Anatomy, Pose
from tests.synthetic import Segment, grid, seg, series, sphere

GRID = grid((44, 110, 150), (2, 2), 2.5, origin=(-160, -110, -100))
LESION_MM = (-62, -6, -48)
AT_REST = Pose()
TABLE_MOVED = Pose(shift_mm=(4, -2, 7.5))
"""By whole voxels, so that the outline has one right place."""
PROFILE = '[radiomics]\ndelta = true\nmodel = "model.json"\n'
MODEL = {
    "name": "Enhancement",
    "outcome": "response",
    "scaling": {"delta_original_firstorder_Mean": {"mean": 60, "sd": 20}},
    "rule": {
        "kind": "logistic",
        "intercept": -0.5,
        "coefficients": {"delta_original_firstorder_Mean": 1.5},
    },
    "cutoff": 0.5,
}


@dataclass(frozen=True, eq=False)
class Phase:
    """Hounsfield units and the lesion's true mask, on `GRID`."""

    values: np.ndarray
    mask: np.ndarray

    def series(self, description, number, like=None, **header):
        """Return it as DICOM."""
        named = {"SeriesDescription": description, "SeriesNumber": number}
        rescale = {"RescaleSlope": 1, "RescaleIntercept": -1024}
        return series(GRID, pixels=self.values + 1024, like=like, **named, **rescale, **header)

    def seg(self, images, **header):
        return seg(images, Segment(self.mask, "Liver lesion", tracking_uid="2.25.77"), **header)

    def images(self):
        """Return the image and the mask in SimpleITK."""
        return image_of(self.values), image_of(self.mask.astype(np.uint8))


def image_of(array, voxels=GRID):
    image = sitk.GetImageFromArray(array)
    image.SetOrigin(voxels.origins[0].tolist())
    image.SetSpacing([*voxels.spacing[::-1], voxels.step])
    across, down = voxels.across / voxels.spacing[1], voxels.down / voxels.spacing[0]
    image.SetDirection(np.transpose([across, down, voxels.normal]).ravel().tolist())
    return image


@cache
def phase(enhanced, pose=AT_REST, radius_mm=14):
    """Without contrast, vessels fade and the lesion is darker than the liver, not brighter."""
    points = GRID.centres().reshape(-1, 3).T.astype(np.float32)
    values = Anatomy(3).hounsfield(pose.to_anatomy(points)).reshape(GRID.shape)
    if not enhanced:
        values = np.where((values > 45) & (values < 230), 45 + (values - 45) / 5, values)
    mask = sphere(GRID, radius_mm, pose.to_scan(LESION_MM))
    random = np.random.default_rng(int(enhanced))
    values[mask] = random.normal(*((150, 45) if enhanced else (35, 8)), mask.sum())
    return Phase(np.rint(values + random.normal(0, 8, GRID.shape)).astype(np.int16), mask)


def write_profile(folder):
    """Write a profile with delta features and a model, and return its path."""
    (folder / "model.json").write_text(json.dumps(MODEL))
    (folder / "kidney.toml").write_text(PROFILE)
    return folder / "kidney.toml"


def expected_delta(arterial, plain):
    """Return some delta features from their definitions, with ITK and numpy alone."""
    after, before = _on_thick_slices(arterial), _on_thick_slices(plain)
    return {f"delta_original_{name}": after[name] - before[name] for name in after}


def expected_score(delta):
    return 1 / (1 + np.exp(0.5 - 1.5 * (delta["delta_original_firstorder_Mean"] - 60) / 20))


def _on_thick_slices(phase):
    image, mask = phase.images()
    thick = sitk.Image(*image.GetSize()[:2], len(phase.values) // 2, sitk.sitkInt16)
    thick.SetSpacing((2, 2, 5))
    thick.SetOrigin((GRID.origins[0] + (0, 0, 1.25)).tolist())
    values, inside = (
        sitk.GetArrayFromImage(sitk.Resample(each, thick, sitk.Transform(), how))
        for each, how in ((image, sitk.sitkBSpline), (mask, sitk.sitkNearestNeighbor))
    )
    levels, own = np.where(inside, values // 25, np.nan), values[inside > 0].astype(float)
    shares = np.unique(own // 25, return_counts=True)[1] / len(own)
    offsets = [np.subtract(at, 1) for at in np.ndindex(3, 3, 3)][:13]
    contrasts = [np.nanmean((levels - np.roll(levels, by, (0, 1, 2))) ** 2) for by in offsets]
    return {
        "firstorder_Mean": own.mean(),
        "firstorder_Variance": own.var(),
        "firstorder_Median": np.median(own),
        "firstorder_TotalEnergy": (own**2).sum() * 20,
        "firstorder_Entropy": -(shares * np.log2(shares)).sum(),
        "glcm_Contrast": np.mean(contrasts),
    }
