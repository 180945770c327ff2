"""What the archive holds, and what in it needs a person."""

from dataclasses import dataclass

from sqlalchemy import Select, Table, func, literal, select

from dicomnode.archive.database import Database
from dicomnode.archive.tables import deliveries, jobs, objects, outlines, patients, results

_MOST_LISTED = 100


@dataclass(frozen=True, slots=True)
class Concern:
    """Something that waits or has failed, and why."""

    state: str
    subject: str
    reason: str


@dataclass(frozen=True, slots=True)
class Overview:
    """Counts, and up to a hundred concerns of each kind."""

    objects: int
    patients: int
    results: int
    jobs: int
    undelivered: int
    concerns: tuple[Concern, ...]


def overview(database: Database) -> Overview:
    """Return the state of the archive."""
    undelivered = deliveries.c.state != "stored"
    failed = outlines.c.failure.is_not(None)
    listings = [
        select(literal("held"), "Patient " + patients.c.patient_id, patients.c.held).where(
            patients.c.held.is_not(None)
        ),
        select(literal("not evaluated"), "Patient " + patients.c.patient_id, outlines.c.failure)
        .join_from(outlines, patients)
        .where(failed),
        select(literal("damaged"), "Object " + objects.c.digest, objects.c.problem)
        .where(objects.c.problem.is_not(None), objects.c.digest.not_in(select(outlines.c.digest)))
        .order_by(objects.c.received_at.desc()),
        select(deliveries.c.state, deliveries.c.destination, deliveries.c.detail)
        .where(undelivered, deliveries.c.detail.is_not(None))
        .distinct(),
        select(literal("retrying"), "Patient number " + jobs.c.subject, jobs.c.error).where(
            jobs.c.kind == "assess", jobs.c.error.is_not(None)
        ),
    ]

    def count(table: Table) -> Select[int]:
        return select(func.count()).select_from(table)

    counts = [*map(count, (objects, patients, results, jobs)), count(deliveries).where(undelivered)]
    with database.reading() as connection:
        held, known, made, to_do, waiting = (connection.scalar(each) or 0 for each in counts)
        rows = [row for each in listings for row in connection.execute(each.limit(_MOST_LISTED))]
    return Overview(held, known, made, to_do, waiting, tuple(Concern(*row) for row in rows))
