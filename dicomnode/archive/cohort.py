"""A summary of each patient's courses, so that cohort pages need assess nobody."""

from collections.abc import Sequence

from dicomnode.archive.database import Database
from dicomnode.followup.assessment import Assessment


class Cohort:
    """The `courses` table."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, patient: int, assessments: Sequence[Assessment]) -> None:
        """Replace a patient's summaries."""
