"""Open the database, and bring its tables up to date."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

MIGRATIONS = Path(__file__).with_name("migrations")


class DatabaseError(Exception):
    """The database cannot be used now. The message holds no patient data."""


def sqlite_engine(path: Path, *, own_transactions: bool = True) -> Engine:
    """Return an engine on a SQLite file that several processes share, with durable commits."""
    path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 60},
        hide_parameters=True,
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None if own_transactions else "IMMEDIATE"
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


class Database:
    """Transactions on the node's tables."""

    def __init__(self, path: Path) -> None:
        self._engine = sqlite_engine(path)

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that sees one state of the tables and waits for no writer."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that is the only one to write, and durable when it ends."""
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except DBAPIError as error:
            raise DatabaseError(f"The database failed: {error.orig}.") from error

    def migrate(self) -> None:
        """Create the tables, or upgrade them from any earlier version."""
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self.writing() as connection:
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise DatabaseError(
                    "The data folder is from a newer version of dicomnode."
                ) from error

    def close(self) -> None:
        """Close all connections."""
        self._engine.dispose()


def upsert(table: Table) -> sqlite.Insert:
    """Return an INSERT that can be told what to do on a conflict."""
    return sqlite.insert(table)
