"""The summary pages of a report, as Secondary Capture and as PDF."""

from collections.abc import Callable, Sequence
from datetime import datetime

from dicomnode.followup.assessment import Report
from dicomnode.followup.issued import Issued
from dicomnode.followup.scan import Scan
from dicomnode.read.stack import Stack
from dicomnode.results.publish import Result


def summarise(
    report: Report, stack_of: Callable[[Scan], Stack], earlier: Sequence[Issued], now: datetime
) -> list[Result]:
    """Return the pages of the report's current SR, unless they have been issued."""
    return []
