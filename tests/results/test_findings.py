import math

import pytest

from dicomnode.core.notes import Note, NoteCode
from sr_templates import codes
from tests.results.cases import (
    axial,
    box,
    every_status,
    failure,
    one_lesion,
    published,
    report_on,
    said,
    stack_on,
    stated,
    with_visit,
)


def test_a_lesion_states_its_change_with_interval_p_and_doubling_time(stack):
    # 100 times the reference case of 1000 to 1800 mm³, so that the absolute error vanishes.
    grid = axial(slices=22, rows=100, columns=100)
    large = stack_on(grid, stack.slices[0].header.path)
    mask = box(grid, slice(2, 20), slice(None), slice(None))
    (group,) = published(report_on(large, {"A": mask}, [{"A": 100_000}]), large).content.groups
    numbers = stated(group)
    assert (numbers["118565006"], numbers["VBASE-VOL"], numbers["VBASE"]) == (180_000, 100_000, 80)
    assert [numbers["VBASE-LO"], numbers["VBASE-HI"]] == pytest.approx([15.79, 179.81], abs=0.011)
    assert numbers["VBASE-P"] == pytest.approx(0.01114, abs=1e-5)
    assert numbers["VDT"] == round(60 * math.log(2) / math.log(1.8), 2)
    assert said(group, codes.RESPONSE) == [codes.RESPONSES["PD"]]


def test_baseline_previous_and_nadir_are_told_apart_for_the_lesion_and_the_sum(stack):
    content = published(one_lesion(stack, (3600, 600, 1200)), stack).content
    lesion, total = stated(content.groups[0]), stated(content)
    assert [lesion[code] for code in ("VBASE", "VPREV", "VNADIR")] == [-50, 50, 200]
    assert [lesion[f"{code}-VOL"] for code in ("VBASE", "VPREV", "VNADIR")] == [3600, 1200, 600]
    assert [total[code] for code in ("C96635", "C112372", "SPREV", "C178054")] == [
        1800,
        -50,
        50,
        200,
    ]
    assert said(content.groups[0], codes.COMMENT) == ["Liver: PD +200 % (auto)"]
    assert said(content, codes.COMMENT)[0].endswith("previous 2026-05-01; nadir 2026-03-02.")


def test_an_unbounded_limit_is_left_out(stack):
    numbers = stated(published(one_lesion(stack, (34,)), stack).content.groups[0])
    assert "VBASE-LO" in numbers
    assert "VBASE-HI" not in numbers


def test_every_group_has_what_ohif_needs_to_show_it(stack):
    result = published(every_status(stack), stack)
    groups = result.content.groups
    assert result.sr.ConceptNameCodeSequence[0].CodeValue == "126000"
    assert all(group.graphics for group in groups)
    assert [number.name.meaning for number in groups[0].numbers[:2]] == ["Long Axis", "Short Axis"]
    assert [said(group, codes.COMMENT) for group in groups] == [
        ["Grown: PD +350 % (auto)"],
        ["Gone: absent (auto)"],
        ["Skipped: not assessed (auto)"],
        ["Fresh: new (auto)"],
    ]
    continuity = {
        each.value for each in result.sr.iterall() if each.keyword == "ContinuityOfContent"
    }
    assert continuity == {"SEPARATE"}


def test_an_absent_lesion_has_no_volume_and_one_not_assessed_has_no_number_for_it(stack):
    content = published(every_status(stack), stack).content
    _, gone, skipped, _ = content.groups
    assert stated(gone)["118565006"] == 0
    assert "118565006" not in stated(skipped)
    assert "C96635" not in stated(content)


@pytest.mark.parametrize("history", [(), (1000,), None])
def test_every_report_says_that_it_is_unverified_and_names_the_error_model(stack, history):
    report = one_lesion(stack, history or ())
    result = published(failure(report.study) if history is None else report, stack)
    assert (result.sr.VerificationFlag, result.sr.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert "Automated result, not verified" in said(result.content, codes.CONCLUSION)[0]
    assert all("automated, not verified" in each.SeriesDescription for each in result.datasets)
    (model,) = said(result.content, codes.ERROR_MODEL)
    assert ("None was applied" if history is None else "15.3 % and 30 mm³") in model


def test_a_failure_gives_its_cause_in_a_report_that_ohif_shows_as_text(stack):
    result = published(failure(one_lesion(stack).study))
    assert result.kinds == ["sr"]
    assert said(result.content, codes.CONCLUSION)[0].startswith(
        "Could not evaluate. The SEG is cut short."
    )
    assert result.sr.ConceptNameCodeSequence[0].CodeValue != "126000"


def test_a_visit_with_no_lesions_says_so_and_lists_its_notes(stack):
    notes = (Note(NoteCode.LEFT_OUT, "Spleen is an organ."),)
    result = published(with_visit(one_lesion(stack), lesions=(), verdict=None, notes=notes), stack)
    assert result.kinds == ["sr"]
    assert said(result.content, codes.CONCLUSION)[0].startswith("No lesion was outlined")
    assert "Spleen is an organ." in said(result.content, codes.COMMENT)
