"""The node's log. It names patients by number and objects by digest, and holds no patient data."""

import logging
import traceback
from pathlib import Path

from dicomnode.archive.database import DatabaseError


class DescribedError(Exception):
    """An error in a worker, in the words of `describe`."""


def log_to_stderr(level: int = logging.INFO) -> None:
    """Send the node's own messages, and no library's, to standard error."""
    log = logging.getLogger("dicomnode")
    log.setLevel(level or logging.WARNING)
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)


def describe(error: Exception) -> str:
    """Say what went wrong without quoting an unforeseen message, which may hold patient data."""
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, DatabaseError | DescribedError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return type(error).__name__ + place
