"""Keep a data folder together with its own tables, and move those to PostgreSQL."""

import uuid
from pathlib import Path

from sqlalchemy import Integer, func, insert, inspect, select

from dicomnode.archive.database import ROWS_AT_ONCE, Database, DatabaseError
from dicomnode.archive.tables import metadata, site


def check_pairing(root: Path, database: Database) -> None:
    """Refuse tables that are not this folder's: with them, every patient would lose their past."""
    marker = root / "site"
    with database.writing() as connection:
        stated = marker.read_text().strip() if marker.exists() else ""
        recorded = connection.scalar(select(site.c.id))
        if recorded is None and not stated:
            connection.execute(insert(site).values(id=(recorded := uuid.uuid4().hex)))
        elif recorded != stated and (stated or database.is_shared):
            raise DatabaseError(
                f"The folder {root} and this database do not belong together. Give the folder's "
                "own --database, or move its tables with `dicomnode move-database`."
            )
    if not stated:
        (draft := root / "site.new").write_text(f"{recorded}\n")
        draft.replace(marker)


def copy_tables(source: Database, target: Database) -> int:
    """Copy every row into an empty database, all or nothing. Return their number."""
    with target.reading() as connection:
        in_use = inspect(connection).has_table(site.name) and connection.scalar(select(site.c.id))
    if in_use:
        raise DatabaseError("That database already holds a site's tables. Give an empty one.")
    source.migrate()
    target.migrate()
    count = 0
    with source.reading() as reader, target.writing() as writer:
        for table in metadata.sorted_tables:
            rows = reader.execution_options(yield_per=ROWS_AT_ONCE).execute(select(table))
            for batch in rows.partitions(ROWS_AT_ONCE):
                writer.execute(insert(table), [row._asdict() for row in batch])
                count += len(batch)
            numbered = table.autoincrement_column
            if target.is_shared and numbered is not None and isinstance(numbered.type, Integer):
                sequence = func.pg_get_serial_sequence(table.name, numbered.name)
                writer.execute(select(func.setval(sequence, func.max(numbered))))
    return count
