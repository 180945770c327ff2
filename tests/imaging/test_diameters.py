import numpy as np
import pytest
from scipy.spatial.distance import pdist

from dicomnode.imaging.diameters import longest_axes
from dicomnode.imaging.grid import Lattice
from dicomnode.imaging.region import Patch, Region, Section


def axes_of(mask, spacing=(1, 1)):
    lattice = Lattice((0, spacing[0], 0), (spacing[1], 0, 0))
    patch = Patch.crop(mask.astype(np.uint8), (0, 0, 0), lattice)
    axes = longest_axes(Region(lattice, (Section(patch, 1, 1),)))
    return axes.long.length_mm, axes.short.length_mm


def ellipse(long, short, spacing=(1, 1), seed=0):
    random = np.random.default_rng(seed)
    shape = ((long + 6) / np.array(spacing)).astype(int)
    points = (np.moveaxis(np.indices(shape), 0, -1) - shape / 2 + random.random(2)) * spacing
    turned = (points @ (1, 1j)) * np.exp(1j * random.uniform(0, np.pi))
    return (turned.real / long) ** 2 + (turned.imag / short) ** 2 <= 0.25


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 1), (1, 0.33)])
@pytest.mark.parametrize("long", [5, 10, 16, 45])
@pytest.mark.parametrize("ratio", [1, 0.8, 0.5])
def test_axes_are_unbiased_on_discs_and_ellipses(spacing, long, ratio):
    found = [axes_of(ellipse(long, long * ratio, spacing, seed), spacing) for seed in range(30)]
    assert np.mean(found, axis=0) == pytest.approx([long, long * ratio], abs=0.25 * max(spacing))


def test_no_axis_crosses_from_one_piece_to_another():
    small, large = np.pad(ellipse(10, 10), 5), ellipse(20, 12)
    assert axes_of(np.hstack([small, large, small])) == pytest.approx(axes_of(large))


def test_a_hole_changes_no_axis():
    disc = ellipse(30, 30)
    ring = disc & ~np.pad(ellipse(20, 20), 5)
    assert axes_of(ring) == pytest.approx(axes_of(disc), abs=0.15)


def test_one_pixel_is_as_long_and_as_wide_as_its_sides():
    assert axes_of(np.ones((1, 1)), (0.5, 0.8)) == pytest.approx((0.8, 0.5))


@pytest.mark.parametrize("seed", range(8))
def test_the_long_axis_of_a_ragged_outline_spans_its_furthest_pixels(seed):
    reach = np.random.default_rng(seed).integers(1, 20, (2, 90, 1))
    mask = (np.arange(-20, 20) >= -reach[0]) & (np.arange(-20, 20) <= reach[1])
    assert 0 <= axes_of(mask)[0] - pdist(np.argwhere(mask)).max() <= 1.5
