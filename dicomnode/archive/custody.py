"""What the archive can vouch for, and the peers' questions about that which await an answer."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from dicomnode.archive.database import Database, batches
from dicomnode.archive.files import FileStore
from dicomnode.archive.jobs import Job, JobKind, request
from dicomnode.archive.outbox import issued_in, result_name
from dicomnode.archive.tables import inquiries, objects, results


@dataclass(frozen=True, slots=True)
class Inquiry:
    """A request for storage commitment. Each object is a SOP Class and a SOP Instance UID."""

    id: int
    transaction: str
    objects: Sequence[Sequence[str]]
    asked_at: float


class Custody:
    """An inquiry is on record before it is acknowledged, so a restart does not lose it."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files

    def classes(self, uids: Collection[str]) -> dict[str, set[str]]:
        """Return the SOP classes of the objects on disk with these UIDs. Damaged ones have none."""
        found: dict[str, set[str]] = {}
        with self._database.reading() as connection:
            for batch in batches(uids):
                for row in connection.execute(select(objects).where(objects.c.uid.in_(batch))):
                    if self._files.path(row.digest).is_file():
                        classes = found.setdefault(row.uid, set())
                        if row.problem is None:
                            classes.add(json.loads(row.header).get("sop_class_uid", ""))
                for row in connection.execute(select(results).where(results.c.uid.in_(batch))):
                    if self._files.result_path(result_name(issued_in(row))).is_file():
                        found[row.uid] = {row.sop_class_uid}
        return found

    def note(self, peer: str, transaction: str, asked: Sequence[Sequence[str]]) -> None:
        """Keep an inquiry, and ask for it to be answered."""
        row = {"peer": peer, "transaction_uid": transaction, "objects": json.dumps(asked)}
        with self._database.writing() as connection:
            connection.execute(insert(inquiries).values(asked_at=time.time(), **row))
            request(connection, Job(JobKind.ANSWER, peer))

    def oldest(self, peer: str) -> Inquiry | None:
        """Return a peer's first open inquiry."""
        theirs = select(inquiries).where(inquiries.c.peer == peer).order_by(inquiries.c.id)
        with self._database.reading() as connection:
            row = connection.execute(theirs.limit(1)).first()
        if row is None:
            return None
        return Inquiry(row.id, row.transaction_uid, json.loads(row.objects), row.asked_at)

    def close(self, inquiry: Inquiry) -> None:
        """Forget an inquiry."""
        with self._database.writing() as connection:
            connection.execute(delete(inquiries).where(inquiries.c.id == inquiry.id))
