"""A reader's marks land on the voxels that they were drawn on."""

import numpy as np
import pytest

from dicomnode.followup.folders import read_paths
from dicomnode.read.marks import read_marking
from tests import marks
from tests.marks import mark_presentation, mark_sr
from tests.synthetic import OBLIQUE, grid, series, write


def placed(folder, *objects):
    contents = read_paths([write(folder, *objects)])
    (header,) = contents.outlines
    marking = read_marking(header)
    return marking.place(contents.catalogue.candidates(marking, header.study_uid))


def assert_at(mark, source, *places):
    expected = sorted(source.grid.point(*each).round(2).tolist() for each in places)
    np.testing.assert_allclose(sorted(np.round(mark.points_mm, 2).tolist()), expected, atol=0.011)


def in_space(images, drawn):
    return mark_sr(images, drawn, in_space=True)


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize("save", [mark_sr, in_space, mark_presentation])
def test_every_tool_marks_the_voxels_it_was_drawn_on(tmp_path, save, enhanced):
    voxels = grid((7, 40, 50), (0.7, 0.7), orientation=OBLIQUE, tilt=10, origin=(-31, 17, 5))
    ct = series(voxels, enhanced=enhanced)
    axes = (3, 20, 10), (3, 20, 30), (3, 16, 21), (3, 24, 21)
    drawn = [
        marks.point((0, 4, 9), label="Nodule 1"),
        marks.arrow((1, 30, 12), label="Läsion 2"),
        marks.caliper((2, 5, 6), (2, 15, 30)),
        marks.bidirectional(*axes),
        marks.circle((4, 20, 25), 5),
        marks.ellipse((5, 20, 25), 4, 9),
        marks.box((6, 3, 4), (6, 13, 24)),
    ]
    found = placed(tmp_path, ct, save(ct, drawn))
    assert [each.description.number for each in found] == [1, 2, 3, 4, 5, 6, 7]
    assert [each.description.label for each in found] == ["Nodule 1", "Läsion 2", *[""] * 5]
    assert_at(found[0], ct, (0, 4, 9))
    assert_at(found[1], ct, (1, 30, 12))
    assert_at(found[2], ct, (2, 5, 6), (2, 15, 30))
    assert_at(found[3], ct, *axes)
    assert_at(found[4], ct, (4, 15, 25), (4, 25, 25), (4, 20, 20), (4, 20, 30))
    assert_at(found[5], ct, (5, 16, 25), (5, 24, 25), (5, 20, 16), (5, 20, 34))
    assert_at(found[6], ct, (6, 3, 4), (6, 3, 24), (6, 13, 4), (6, 13, 24))
