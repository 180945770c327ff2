"""The results that were issued, and their way to each destination."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from pathlib import Path

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from dicomnode.archive.database import Database, upsert
from dicomnode.archive.files import FileStore
from dicomnode.archive.jobs import Job, JobKind, request
from dicomnode.archive.tables import deliveries, identities, patients, results
from dicomnode.followup.assessment import Report
from dicomnode.followup.identities import Identity
from dicomnode.followup.issued import Issued, ResultKind
from dicomnode.followup.scan import Study


class DeliveryState(StrEnum):
    """Where a result stands with one destination."""

    PENDING = "pending"
    STORED = "stored"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class History:
    """A patient's results, oldest first, by study and slot; how many slots each study has; and
    the identity under which each outline was first reported."""

    issued: Mapping[tuple[str, int], Sequence[Issued]]
    slots: Mapping[Study, int]
    identities: Mapping[str, Identity]


@dataclass(frozen=True, slots=True)
class Parcel:
    """A result that a destination does not have yet."""

    result: int
    issued: Issued
    path: Path


class Outbox:
    """A result is on disk before it is on record, and on record before it is sent."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files

    def history(self, patient: int) -> History:
        """Return what has been issued for a patient."""
        issued, studies, slots = defaultdict(list), dict[str, Study](), dict[str, int]()
        with self._database.reading() as connection:
            own = select(results, patients.c.patient_id).join(patients).order_by(results.c.id)
            for row in connection.execute(own.where(results.c.patient == patient)):
                uid = row.report_study_uid
                issued[uid, row.slot].append(_issued(row))
                studies[uid] = Study(row.patient_id, uid, None, self._files.path(row.study_digest))
                slots[uid] = max(slots.get(uid, 0), row.slot + 1)
            named = (
                select(identities).where(identities.c.patient == patient).order_by(identities.c.id)
            )
            known = {
                r.outline_key: Identity(r.tracking_uid, r.number) for r in connection.execute(named)
            }
        return History(issued, {studies[uid]: count for uid, count in slots.items()}, known)

    def issue(
        self,
        patient: int,
        report: Report,
        made: Mapping[Issued, bytes],
        destinations: Collection[str],
        after: int,
    ) -> bool:
        """Keep a report's results, and ask for their delivery and, after an SR, for its pictures.

        Tell whether they were issued. They are not unless the report has had just `after` results.
        """
        context = {
            "patient": patient,
            "report_study_uid": report.study.uid,
            "study_digest": report.study.path.stem,
            "slot": report.slot,
            "issued_at": time.time(),
        }
        with self._database.writing() as connection:
            place = (
                results.c[name] == context[name] for name in ("patient", "report_study_uid", "slot")
            )
            if connection.scalar(select(func.count()).where(*place)) != after:
                return False
            for issued, data in made.items():
                self._files.keep_result(result_name(issued), data)
            if any(each.kind is ResultKind.SR for each in made):
                request(connection, Job(JobKind.DRAW, str(patient)))
            added = insert(results).returning(results.c.id)
            ids = [connection.execute(added, context | asdict(each)).scalar_one() for each in made]
            _address(connection, ids, destinations)
            if named := _identities(patient, report):
                connection.execute(upsert(identities).on_conflict_do_nothing(), named)
        return True

    def readdress(self, destinations: Collection[str]) -> None:
        """Try again whatever was refused, and send what waits for a former destination to these."""
        waiting = deliveries.c.state != DeliveryState.STORED
        stranded = waiting & deliveries.c.destination.not_in(destinations)
        with self._database.writing() as connection:
            if destinations:
                gone = delete(deliveries).where(stranded).returning(deliveries.c.result)
                ids = set(connection.scalars(gone))
                connection.execute(update(deliveries).where(waiting).values(state="pending"))
                _address(connection, ids, destinations)

    def pending(self, destination: str, after: int, limit: int) -> list[Parcel]:
        """Return the oldest results, beyond the given one, that wait for a destination."""
        waiting = select(results).join(deliveries).order_by(results.c.id).limit(limit)
        waiting = waiting.where(results.c.id > after).where(
            deliveries.c.destination == destination, deliveries.c.state == DeliveryState.PENDING
        )
        with self._database.reading() as connection:
            rows = [(row.id, _issued(row)) for row in connection.execute(waiting)]
        return [Parcel(id_, each, self._files.result_path(result_name(each))) for id_, each in rows]

    def record(self, destination: str, tries: Mapping[int, tuple[DeliveryState, str]]) -> None:
        """Note how sending these results ended."""
        theirs = update(deliveries).where(deliveries.c.destination == destination)
        with self._database.writing() as connection:
            for result, (state, detail) in tries.items():
                tried = theirs.values(state=state, detail=detail, tried_at=time.time())
                connection.execute(tried.where(deliveries.c.result == result))


def _identities(patient: int, report: Report) -> list[dict[str, object]]:
    return [
        {
            "patient": patient,
            "outline_key": key,
            "tracking_uid": each.tracking_uid,
            "number": each.number,
        }
        for each in (report.visit.lesions if report.visit else ())
        for key in (each.outline.keys if each.outline else ())
    ]


def _address(connection: Connection, ids: Collection[int], destinations: Collection[str]) -> None:
    for destination in destinations:
        rows = [{"result": id_, "destination": destination, "state": "pending"} for id_ in ids]
        if rows:
            connection.execute(upsert(deliveries).on_conflict_do_nothing(), rows)
        request(connection, Job(JobKind.DELIVER, destination))


def _issued(row: Row[*tuple[object, ...]]) -> Issued:
    values = {field.name: getattr(row, field.name) for field in fields(Issued)}
    values["kind"] = ResultKind(values["kind"])
    return Issued(**values)


def result_name(issued: Issued) -> str:
    """Return the name of a result's file in the results folder."""
    # Not by UID: if a crash comes before the record, the next try takes this file's place.
    return f"{issued.series_uid}/{issued.kind}-{issued.revision}.dcm"
