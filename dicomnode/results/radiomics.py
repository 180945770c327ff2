"""A visit's radiomic features as an SR of their own, beside the follow-up report."""

from collections.abc import Sequence
from datetime import datetime

from dicomnode.followup.assessment import Report
from dicomnode.followup.issued import Issued, ResultKind, standing
from dicomnode.followup.radiomics.plan import Plan
from dicomnode.followup.radiomics.visits import Described
from dicomnode.read.errors import quietly
from dicomnode.results import revisions
from dicomnode.results.identity import identity_of
from dicomnode.results.publish import Result, issued_segments
from dicomnode.results.radiomics_content import radiomics_content
from dicomnode.results.sr import Reference, write_sr


def publish_features(
    report: Report,
    described: Sequence[Described],
    plan: Plan | None,
    earlier: Sequence[Issued],
    now: datetime,
) -> list[Result]:
    """Return the SR of a report whose own results have been issued, unless it says nothing new.

    With no lesions, there is one only to take back earlier features. Raises what `publish` raises.
    """
    last = revisions.latest_of(ResultKind.RADIOMICS, earlier)
    if not described and last not in standing(earlier):
        return []
    segments, segs = issued_segments(report, earlier)
    content = radiomics_content(report, described, plan, segments)
    issued = revisions.current_radiomics(report, content, earlier)
    if issued == last:
        return []
    evidence = [Reference.to(each) for each in segs] if described else []
    with quietly():
        who = identity_of(report.study, report.orders)
        data = write_sr(issued, content, evidence, [last] if last else [], who, report.slot, now)
    return [Result(issued, data)]
