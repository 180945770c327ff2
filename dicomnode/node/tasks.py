"""What worker processes do. Each task takes IDs only, and may be repeated without harm."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from datetime import datetime

from dicomnode.archive.archive import Archive
from dicomnode.archive.jobs import Job, JobKind
from dicomnode.archive.measurements import Unmeasured
from dicomnode.core.uids import is_derived
from dicomnode.followup.assessment import Report
from dicomnode.followup.catalogue import Catalogue
from dicomnode.followup.issued import Issued
from dicomnode.followup.measured import MeasuredObject, measure_object
from dicomnode.followup.readiness import ready_at
from dicomnode.followup.scan import Scan
from dicomnode.node.arrivals import read_arrival
from dicomnode.node.awaiting import ask_for_missing, held_until
from dicomnode.node.chart import Chart, chart_of
from dicomnode.node.courses import courses_of
from dicomnode.node.orders import note_titles
from dicomnode.node.recovery import adopt_results, knows_less
from dicomnode.node.settings import Settings
from dicomnode.read.errors import UnreadableError
from dicomnode.read.header import Header, Kind
from dicomnode.read.index import describe_class
from dicomnode.read.stack import Stack
from dicomnode.results.errors import UnpublishableError
from dicomnode.results.publish import Result, publish
from dicomnode.results.summary import summarise

_log = logging.getLogger(__name__)


def open_archive(settings: Settings, on_arrival: Callable[[], None] = lambda: None) -> Archive:
    """Open the archive that the settings name."""
    return Archive(settings.data, on_arrival, settings.database, settings.node_name)


class Tasks:
    """The work of one process on the archive."""

    def __init__(self, settings: Settings, on_issue: Callable[[], None] = lambda: None) -> None:
        self._on_issue = on_issue
        self.settings = settings
        self.archive = open_archive(settings)

    def index(self, digests: Sequence[str], problem: str | None = None) -> None:
        """Move arrivals into the index. Given a problem, record that instead of reading them."""
        files = self.archive.files
        files.file_away(digests)
        paths = {digest: files.path(digest) for digest in digests}
        headers = {
            d: Header(p, problem=problem) if problem else read_arrival(p) for d, p in paths.items()
        }
        # Another node may have indexed and discarded one meanwhile.
        headers = {d: h for d, h in headers.items() if not h.problem or h.path.exists()}
        note_titles(self.archive, self.settings, headers)
        carry_after_s = self.settings.propagate_after if self.settings.propagate else None
        indexed = self.archive.index.add(headers, carry_after_s)
        files.dismiss(digests)
        files.discard(indexed.returned)
        for digest in indexed.conflicting:
            _log.warning(
                "Object %s has the UID of another, with other content. Both are kept.", digest
            )
        for digest in indexed.new:
            header = headers[digest]
            if header.problem or not header.sop_class_uid:
                _log.error(
                    "Object %s cannot be used. %s", digest, header.problem or "It is not DICOM."
                )
            elif header.kind is Kind.OTHER and not is_derived(header.uid):
                kind = describe_class(header.sop_class_uid)
                _log.info("Object %s is kept but not used: %s is not supported.", digest, kind)
            elif header.kind is Kind.OUTLINES:
                _log.info("Received %s %s.", header.modality, digest)

    def measure(self, outline: Unmeasured, failure: str | None = None) -> None:
        """Measure an outline object. Given a failure, record that instead."""
        index = self.archive.index_for(outline.digest)
        header = index.header(outline.digest)
        measured = (
            MeasuredObject(header, failure) if failure else measure_object(header, Catalogue(index))
        )
        if self.archive.measurements.save(outline, measured):
            _log.warning("Could not evaluate %s as yet. %s", outline.digest, measured.failure)

    def chart(self, patient: int) -> tuple[Chart | None, Catalogue]:
        """Return a patient's chart, unless it waits for a measurement, and the patient's images."""
        catalogue = Catalogue(self.archive.index)
        return chart_of(patient, self.archive, self.settings, catalogue), catalogue

    def report(self, patient: int) -> float | None:
        """Issue what is new in a patient's assessment. Return when to look again, if ever."""
        archive = self.archive
        # Read first, so that all that a finished search has fetched is in the chart.
        awaited_until = held_until(archive.searches.of(patient), self.settings)
        if not (is_awaiting := awaited_until > time.time()):
            adopt_results(patient, archive)
        chart, catalogue = self.chart(patient)
        if chart is None:
            return time.time()
        held = next((each.held for each in chart.assessments if each.held), None)
        if archive.measurements.hold(patient, held) and held:
            _log.warning("Patient number %d is held for a person. %s", patient, held)
        if ask_for_missing(patient, chart.objects, archive.searches, self.settings):
            return time.time()
        if is_awaiting:  # a search asks for an assessment when it ends, or begins to fail
            return awaited_until if math.isfinite(awaited_until) else None
        adopted = archive.adoption.adopted(patient)
        arrivals = archive.index.last_arrivals(chart.studies)
        settled_at = {uid: arrival + self.settings.settle for uid, arrival in arrivals.items()}
        lacking = archive.steps.lacking([u for u, at in settled_at.items() if at > time.time()])
        waits = list(chart.carries_at)
        # The latest visit first: it is the one that someone is waiting for.
        for report in reversed(chart.reports):
            if knows_less(report, chart.issued_for(report), adopted):
                continue
            due_at = ready_at(report, chart.objects, settled_at)
            if report.study.uid in lacking:
                due_at = max(due_at, settled_at[report.study.uid])
            if due_at > time.time():
                waits.append(due_at)
            elif not self.issue(publish, patient, report, catalogue, chart.issued_for(report)):
                return time.time()
        if any(each.radiomics for each in self.settings.all_profiles):
            archive.jobs.request(Job(JobKind.EXTRACT, str(patient)))
        archive.cohort.save(patient, courses_of(chart, archive.outbox.history(patient)))
        return min(waits, default=None)

    def draw(self, patient: int) -> float | None:
        """Issue the pages of each SR that has none yet. Return when to look again, if ever."""
        chart, catalogue = self.chart(patient)
        if chart is None:
            self.archive.jobs.request(Job(JobKind.ASSESS, str(patient)))
            return time.time() + 1
        for report in reversed(chart.reports):
            if not self.issue(summarise, patient, report, catalogue, chart.issued_for(report)):
                return time.time() + 1
        return None

    def issue(
        self,
        make: Callable[[Report, Callable[[Scan], Stack], Sequence[Issued], datetime], list[Result]],
        patient: int,
        report: Report,
        catalogue: Catalogue,
        earlier: Sequence[Issued],
    ) -> bool:
        """Issue what is new in a report. Tell whether the record that it was made from stands."""
        try:
            made = make(report, catalogue.stack_of, earlier, datetime.now())
        except (UnpublishableError, UnreadableError) as error:
            _log.error("No result can be made for a study of patient number %d. %s", patient, error)
            return True
        if not made:
            return True
        files, destinations = {each.issued: each.data for each in made}, self.settings.routes
        if self.archive.measurements.unmeasured(patient):
            return False
        outbox, pictures = self.archive.outbox, self.settings.pictures
        if not outbox.issue(patient, report, files, destinations, len(earlier), pictures):
            return False
        kinds = ", ".join(dict.fromkeys(each.kind.upper() for each in files))
        _log.info("Issued %s for patient number %d.", kinds, patient)
        self._on_issue()
        return True
