"""The archive's state in numbers. No query here reads the table of objects from end to end."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, func, inspect, select

from dicomnode.archive.database import Database
from dicomnode.archive.jobs import JobKind
from dicomnode.archive.outbox import DeliveryState
from dicomnode.archive.tables import (
    deliveries,
    jobs,
    objects,
    outlines,
    patients,
    results,
    searches,
    site,
    unissued,
)


@dataclass(frozen=True, slots=True)
class Backlog:
    """The jobs of one kind that are due or running, those that fail, and the longest wait."""

    jobs: int = 0
    failing: int = 0
    oldest_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Figures:
    """Counts that hold no patient data."""

    results: int
    unissued_results: int
    held_patients: int
    failed_outlines: int
    damaged_objects: int
    failing_fetches: int
    deliveries: Mapping[str, int]
    oldest_pending_s: float
    backlogs: Mapping[str, Backlog]


def site_of(database: Database) -> str | None:
    """Return the mark of the data folder that the tables belong to, if they have been made."""
    with database.reading() as connection:
        if not inspect(connection).has_table(site.name):
            return None
        return connection.execute(select(site.c.id)).scalar_one_or_none()


def figures(database: Database) -> Figures:
    """Count what has been done, what waits and what has failed."""
    now = time.time()
    present = (
        results.c.id,
        unissued.c.reason,
        patients.c.held,
        outlines.c.failure,
        objects.c.problem,
        searches.c.error,
    )
    by_state = select(deliveries.c.state, func.count()).group_by(deliveries.c.state)
    pending = select(deliveries.c.result).where(deliveries.c.state == DeliveryState.PENDING)
    oldest = select(results.c.issued_at).where(results.c.id.in_(pending))
    by_kind = select(
        jobs.c.kind,
        func.count().filter(jobs.c.running | (jobs.c.due_at <= now)),
        func.count().filter(jobs.c.failures > 0),
        func.min(jobs.c.due_at),
    ).group_by(jobs.c.kind)
    with database.reading() as connection:
        issued, unmade, held, failed, damaged, unfetched = (
            connection.scalar(_count(each)) or 0 for each in present
        )
        states = {state: count for state, count in connection.execute(by_state)}  # noqa: C416
        issued_at = connection.scalar(oldest.order_by(results.c.id).limit(1))
        backlogs = {
            kind: Backlog(due, failing, max(now - (due_at or now), 0))
            for kind, due, failing, due_at in connection.execute(by_kind)
        }
    return Figures(
        issued,
        unmade,
        held,
        failed,
        damaged,
        unfetched,
        {state.value: 0 for state in DeliveryState} | states,
        now - (issued_at or now),
        {kind.value: Backlog() for kind in JobKind} | backlogs,
    )


def _count(column: ColumnElement[object]) -> Select[int]:
    return select(func.count()).where(column.is_not(None))
