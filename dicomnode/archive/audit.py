"""Who viewed, exported and changed what. Lines are added, and never changed."""

import time
from dataclasses import dataclass

from sqlalchemy import insert, select

from dicomnode.archive.database import Database
from dicomnode.archive.tables import audit


@dataclass(frozen=True, slots=True)
class Event:
    """One line of the audit log."""

    id: int
    at: float
    who: str
    action: str
    patient_id: str | None
    detail: str


class Audit:
    """The audit log."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, who: str, action: str, patient_id: str | None = None, detail: str = "") -> None:
        """Record an event durably."""
        detail = detail.replace("\0", " ")  # PostgreSQL cannot store it
        row = {"who": who, "action": action, "patient_id": patient_id, "detail": detail}
        with self._database.writing() as connection:
            connection.execute(insert(audit), row | {"at": time.time()})

    def events(self, limit: int, before: int | None, patient_id: str | None) -> list[Event]:
        """Return the newest events with an ID below `before`, of one patient or of all."""
        listing = select(audit).order_by(audit.c.id.desc()).limit(limit)
        if before is not None:
            listing = listing.where(audit.c.id < before)
        if patient_id is not None:
            listing = listing.where(audit.c.patient_id == patient_id)
        with self._database.reading() as connection:
            return [Event(**row) for row in connection.execute(listing).mappings()]
