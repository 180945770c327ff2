"""How lesions were labelled, and how often they were scanned, changes no verdict."""

import numpy as np
import pytest
from scipy import ndimage

from tests.followup.cases import (
    GRID,
    UIDS,
    ball,
    mm3,
    notes,
    scan,
    statuses,
    visit_of,
    visits,
    volumes,
)
from tests.synthetic import Segment, seg, sphere

LATER = {"ContentTime": "150000"}
_TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), (2, 4, 4))


def imaged(number, *segments, **header):
    """A scan with enough in it to be registered."""
    pixels = 900 + 120 * _TEXTURE / _TEXTURE.std()
    for each in segments:
        pixels[each.mask] = 1500
    return scan(number, pixels=pixels, RescaleIntercept=-1000, RescaleSlope=1, **header)


def outlined(number, *segments, **header):
    images = imaged(number, *segments, **header)
    return [images, seg(images, list(segments))]


def at(x_mm, radius, uid=None):
    return Segment(sphere(GRID, radius, (x_mm, 24, 23)), "A", tracking_uid=uid)


def together(*segments, uid=None):
    return Segment(np.any([each.mask for each in segments], axis=0), "A", tracking_uid=uid)


@pytest.mark.parametrize("tracked", [True, False])
def test_software_that_runs_later_does_not_replace_a_person_with_the_same_toolkit(
    tmp_path, tracked
):
    images, drawn = scan(), [ball(name, 6, tracked=tracked) for name in "AB"]
    rerun = seg(images, [ball("A", 9, tracked=tracked, algorithm="AUTOMATIC")], **LATER)
    (visit,) = visits(tmp_path, images, seg(images, drawn), rerun)
    assert volumes(visit) == {each.label: mm3(each) for each in drawn}


def test_a_second_reader_who_uses_the_same_name_deletes_no_other_lesion(tmp_path):
    images, first = visit_of(0, ball("A", 8), ball("B", 8))
    second = seg(images, [ball("A", 9, tracked=False)], Manufacturer="Viewer", **LATER)
    (visit,) = visits(tmp_path, images, first, second)
    assert volumes(visit) == {"A": mm3(ball("A", 9)), "B": mm3(ball("B", 8))}


@pytest.mark.parametrize(("repeated", "date"), [(0, "20260107"), (1, "20260408")])
def test_a_lesion_that_is_scanned_again_within_a_visit_counts_once(tmp_path, repeated, date):
    lesion = ball("A", 8, tracked=False)
    again = outlined(repeated, lesion, StudyDate=date)
    both = visits(tmp_path, outlined(0, lesion), outlined(1, lesion), again)
    assert [volumes(each) for each in both] == [{"A": mm3(lesion)}] * 2
    assert both[1].verdict.total.category == "SD"
    assert "counts once" in notes(both[repeated], "duplicate")


@pytest.mark.parametrize(
    ("empty", "drawn", "status", "response"),
    [("AUTOMATIC", "MANUAL", "matched", "SD"), ("MANUAL", "AUTOMATIC", "absent", "CR")],
)
def test_a_person_decides_between_an_empty_segment_and_an_untracked_outline(
    tmp_path, empty, drawn, status, response
):
    images = imaged(1, ball("A", 8))
    gone = seg(images, [ball("A", 0, algorithm=empty)])
    there = seg(images, [ball("A", 8, tracked=False, algorithm=drawn)], Manufacturer="Other")
    _, later = visits(tmp_path, outlined(0, ball("A", 8)), images, gone, there)
    assert statuses(later) == {"A": status}
    assert later.verdict.total.category == later.verdict.recist.target_response == response
    assert "disagree" in notes(later, "duplicate")


@pytest.mark.parametrize("uids", [(None, UIDS["A"]), (UIDS["A"], None), (UIDS["A"], UIDS["A"])])
def test_a_tracking_uid_that_comes_or_goes_changes_no_sum_of_diameters(tmp_path, uids):
    pieces = ball("A", 8), ball("B", 7)
    record = (outlined(n, together(*pieces, uid=uid)) for n, uid in enumerate(uids))
    first, later = visits(tmp_path, *record)
    assert later.verdict.recist.sum_mm == pytest.approx(first.verdict.recist.sum_mm)
    assert later.verdict.recist.target_response == later.verdict.total.category == "SD"


@pytest.mark.parametrize("own_uid", [False, True])
def test_the_fragments_of_a_tracked_lesion_add_up(tmp_path, own_uid):
    whole = together(at(40, 10), at(48, 9), at(56, 10), uid=UIDS["A"])
    fragments = [at(36, 8, UIDS["A"]), at(60, 8, UIDS["B"])]
    segments = fragments if own_uid else [together(*fragments, uid=UIDS["A"])]
    _, later = visits(tmp_path, outlined(0, whole), outlined(1, *segments))
    assert statuses(later) == {"A": "split"}
    assert volumes(later) == {"A": sum(map(mm3, fragments))}
    assert later.verdict.recist.sum_mm == pytest.approx(32, abs=2)


def test_a_tracked_fragment_that_is_left_out_later_is_doubted(tmp_path):
    whole = together(at(40, 10), at(48, 9), at(56, 10), uid=UIDS["A"])
    fragments = [at(36, 8, UIDS["A"]), at(60, 8, UIDS["B"])]
    record = outlined(0, whole), outlined(1, *fragments), outlined(2, fragments[0])
    assert notes(visits(tmp_path, *record)[2], "doubtful-link")


def test_a_satellite_adds_nothing_to_a_tracked_lesions_diameter(tmp_path):
    grown = together(at(40, 10), at(62, 3), uid=UIDS["A"])
    first, later = visits(tmp_path, visit_of(0, at(40, 10, UIDS["A"])), visit_of(1, grown))
    assert statuses(later) == {"A": "matched"}
    assert later.verdict.recist.sum_mm == first.verdict.recist.sum_mm


def test_a_new_uid_beside_a_lesion_that_shrinks_is_a_new_lesion(tmp_path):
    before = outlined(0, at(30, 12, UIDS["A"]))
    _, later = visits(tmp_path, before, outlined(1, at(30, 7, UIDS["A"]), at(56, 6, UIDS["B"])))
    assert statuses(later) == {"A": "matched", "A (2)": "new"}


def test_a_course_is_named_in_words(tmp_path):
    (visit,) = visits(tmp_path, visit_of(0, ball("A", 8), BodyPartExamined="CHESTABDOMEN"))
    assert visit.course == "CT chest and abdomen"
