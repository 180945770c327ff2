"""Open a node's tables from a command, while the node may be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dicomnode.cli.options import settings_from
from dicomnode.cli.output import fail

if TYPE_CHECKING:
    from dicomnode.archive.archive import Archive


@contextmanager
def opened(
    config: Path | None, data: Path | None, database: str | None, *, create: bool = False
) -> Iterator["Archive"]:
    """Yield the archive that the settings name, or end the command with what is wrong."""
    from dicomnode.archive.archive import DATABASE_NAME, Archive
    from dicomnode.archive.database import DatabaseError
    from dicomnode.archive.site import check_pairing

    settings = settings_from(config, data=data, database=database)
    folder, url = settings.data, settings.database
    if not create and not (folder if url else folder / DATABASE_NAME).exists():
        fail(f"{folder} is not a node's data folder. Name one with --data, and any --database.")
    try:
        archive = Archive(folder, database_url=url, node_name=settings.node_name)
        with closing(archive.database):
            if create:
                archive.database.migrate()
                check_pairing(archive.root, archive.database)
            yield archive
    except DatabaseError as error:
        fail(str(error))
