"""The procedure steps that scanners announce, and the instances that they say they made."""

import json
import time
from collections.abc import Collection

from sqlalchemy import delete, insert, select, update

from dicomnode.archive.database import Database
from dicomnode.archive.tables import objects, steps

_KEPT_S = 7 * 86_400
_IN_PROGRESS, _COMPLETED = "IN PROGRESS", "COMPLETED"


class Steps:
    """A step holds UIDs alone, and is forgotten a week after its last change."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, uid: str, study_uids: Collection[str], instances: Collection[str]) -> bool:
        """Note a step in progress. Tell whether it is new."""
        now = time.time()
        step = {"uid": uid, "status": _IN_PROGRESS, "changed_at": now}
        rows = [step | {"study_uid": s, "instances": json.dumps([*instances])} for s in study_uids]
        with self._database.writing() as connection:
            connection.execute(delete(steps).where(steps.c.changed_at < now - _KEPT_S))
            if connection.scalar(select(steps.c.uid).where(steps.c.uid == uid)):
                return False
            connection.execute(insert(steps), rows)
        return True

    def change(self, uid: str, status: str, instances: Collection[str] | None) -> str | None:
        """Change a step if it is in progress. Return the status that it had, if it is known."""
        changed = update(steps).where(steps.c.uid == uid)
        changed = changed.values(status=status, changed_at=time.time())
        if instances is not None:
            changed = changed.values(instances=json.dumps([*instances]))
        with self._database.writing() as connection:
            before: str | None = connection.scalar(select(steps.c.status).where(steps.c.uid == uid))
            if before == _IN_PROGRESS:
                connection.execute(changed)
        return before

    def lacking(self, study_uids: Collection[str]) -> set[str]:
        """Return those of these studies that a completed step says more instances of than came."""
        done = select(steps).where(steps.c.study_uid.in_(study_uids), steps.c.status == _COMPLETED)
        lacking = set()
        with self._database.reading() as connection:
            for step in connection.execute(done).all():
                here = select(objects.c.uid).where(objects.c.study_uid == step.study_uid)
                if set(json.loads(step.instances)).difference(connection.scalars(here)):
                    lacking.add(step.study_uid)
        return lacking
