"""Verifying and withdrawing a report."""

from dataclasses import replace
from io import BytesIO

import pydicom
import pytest

from dicomnode.followup.corrections import Correction, Verify, Withdraw
from dicomnode.results.publish import publish
from tests import validators
from tests.nodes import conclusion
from tests.results.cases import NOW, axial, box, report_on, stack_on, write_study_file


@pytest.fixture
def issue(tmp_path):
    """Publish a report with a lesion of some size and some reviews, after all earlier calls."""
    stack = stack_on(axial(), write_study_file(tmp_path / "study.dcm"))

    def published(rows, *kinds):
        mask = box(stack.grid, slice(3, 7), slice(5, 5 + rows), slice(5, 25))
        srs = [each for each in published.earlier if each.kind == "sr"]
        statements = (kind("1.2.3", 0, srs[0].content) for kind in kinds)
        reviews = tuple(Correction(each, "reader", "wrong lesion", NOW) for each in statements)
        report = replace(report_on(stack, {"A": mask}), reviews=reviews)
        results = publish(report, lambda _: stack, published.earlier, NOW)
        published.earlier += [each.issued for each in results]
        for each in results:
            (tmp_path / "result.dcm").write_bytes(each.data)
            assert validators.dciodvfy_errors(tmp_path / "result.dcm") == []
        return [pydicom.dcmread(BytesIO(each.data)) for each in results]

    published.earlier = []
    return published


def test_a_verification_is_a_revision_that_lapses_when_the_numbers_change(issue):
    issue(10)
    (verified,) = issue(10, Verify)
    assert (verified.VerificationFlag, verified.PreliminaryFlag) == ("VERIFIED", "FINAL")
    assert verified.VerifyingObserverSequence[0].VerifyingObserverName == "reader"
    assert conclusion(verified).endswith("verified by reader on 2026-07-01.")
    assert "not verified" not in conclusion(verified)
    assert issue(10, Verify) == []
    _, changed = issue(12, Verify)
    assert (changed.VerificationFlag, changed.InstanceNumber) == ("UNVERIFIED", 3)


def test_a_withdrawal_rejects_what_was_sent_and_its_undoing_sends_new_uids(issue):
    sent = {each.SOPInstanceUID for each in issue(10)}
    (note,) = issue(10, Withdraw)
    assert (note.Modality, note.ConceptNameCodeSequence[0].CodeValue) == ("KO", "113001")
    assert {
        each.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for each in note.ContentSequence[1:]
    } == sent
    assert issue(10, Withdraw) == []
    again = issue(10)
    assert [each.Modality for each in again] == ["SEG", "SR"]
    assert sent.isdisjoint(each.SOPInstanceUID for each in again)
