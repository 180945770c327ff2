"""A patient's assessment, made from what the archive holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dicomnode.archive.archive import Archive
from dicomnode.archive.outbox import History
from dicomnode.followup.assessment import Assessment, Report
from dicomnode.followup.catalogue import Catalogue
from dicomnode.followup.corrections import Correction, Corrections
from dicomnode.followup.issued import Issued
from dicomnode.followup.matcher import Matcher
from dicomnode.followup.measured import MeasuredObject
from dicomnode.followup.patients import assess_patient
from dicomnode.followup.people import by_patient
from dicomnode.followup.record import Record
from dicomnode.followup.reports import reports_of
from dicomnode.node.awaiting import with_gaps
from dicomnode.node.orders import Requests
from dicomnode.node.settings import Settings


@dataclass(frozen=True, slots=True)
class Chart:
    """All under one Patient ID: an assessment for each person, and the reports that follow."""

    objects: Sequence[MeasuredObject]
    assessments: Sequence[Assessment]
    reports: Sequence[Report]
    history: History

    def issued_for(self, report: Report) -> Sequence[Issued]:
        """Return what has been issued for a report, oldest first."""
        return self.history.issued.get((report.study.uid, report.slot), ())


def chart_of(
    patient: int,
    archive: Archive,
    settings: Settings,
    catalogue: Catalogue,
    proposed: Correction | None = None,
) -> Chart | None:
    """Assess a patient, or return None while any of their outlines waits to be measured.

    A `proposed` correction counts as though it were on record.
    """
    objects = archive.measurements.of(patient)
    if objects is None:
        return None
    history, corrections = archive.outbox.history(patient), archive.ledger.in_force(patient)
    if proposed:
        corrections = Corrections([*corrections.every, proposed])
    matchings = archive.measurements.matchings(patient)
    matcher = Matcher(catalogue.stack_of, matchings)
    requests, searches = Requests(patient, archive, settings), archive.searches.of(patient)
    record = Record(
        settings.chosen_profile, matcher, history.identities, corrections, requests.profile_of
    )
    people = by_patient(objects, settings.local_issuer, corrections)
    assessments = [with_gaps(assess_patient(each, record), searches, settings) for each in people]
    if not proposed:
        matchings.forget_unused()
    reports = reports_of(*assessments, issued=history.slots, corrections=corrections)
    orders = requests.orders(objects)
    return Chart(objects, assessments, [replace(r, orders=orders) for r in reports], history)
