"""One data folder: its files and its tables."""

from collections.abc import Callable
from pathlib import Path

from dicomnode.archive.cohort import Cohort
from dicomnode.archive.database import Database
from dicomnode.archive.files import FileStore
from dicomnode.archive.index import Index, WatchingIndex
from dicomnode.archive.jobs import Jobs
from dicomnode.archive.ledger import Ledger
from dicomnode.archive.measurements import Measurements
from dicomnode.archive.outbox import Outbox

DATABASE_NAME = "archive.sqlite"


class Archive:
    """Each process opens its own; threads may share one."""

    def __init__(self, root: Path, on_arrival: Callable[[], None] = lambda: None) -> None:
        self.root = root.resolve()
        self.files = FileStore(self.root, on_arrival)
        self.database = Database(self.root / DATABASE_NAME)
        self.index = Index(self.database, self.files)
        self.measurements = Measurements(self.database, self.root)
        self.cohort = Cohort(self.database)
        self.ledger = Ledger(self.database)
        self.outbox = Outbox(self.database, self.files)
        self.jobs = Jobs(self.database)

    def index_for(self, digest: str) -> WatchingIndex:
        """Return the index with which to measure an outline object."""
        return WatchingIndex(self.database, self.files, digest)
