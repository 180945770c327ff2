"""The nodes that share an archive, and when each was last heard from."""

import time

from sqlalchemy import delete, select

from dicomnode.archive.database import Database, upsert
from dicomnode.archive.tables import nodes


class Roster:
    """Heartbeats, by node name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def beat(self, name: str) -> dict[str, float]:
        """Say that a node lives. Return when each of the others last did."""
        now = {"seen_at": time.time()}
        with self._database.writing() as connection:
            connection.execute(
                upsert(nodes)
                .values(name=name, **now)
                .on_conflict_do_update(index_elements=["name"], set_=now)
            )
            others = connection.execute(select(nodes).where(nodes.c.name != name))
            return {row.name: row.seen_at for row in others}

    def strike(self, name: str, seen_at: float) -> None:
        """Forget a node whose work has been taken over, unless it has come back since."""
        with self._database.writing() as connection:
            connection.execute(
                delete(nodes).where(nodes.c.name == name, nodes.c.seen_at == seen_at)
            )
