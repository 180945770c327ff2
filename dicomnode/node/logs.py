"""The node's log. It names patients by number and objects by digest, and holds no patient data."""

import logging
import traceback

from dicomnode.archive.database import DatabaseError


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
    if isinstance(error, DatabaseError):
        return str(error)
    # From a worker, the traceback comes as the text of the cause.
    lines = "".join(traceback.format_exception(error.__cause__ or error)).splitlines()
    place = next((line for line in reversed(lines) if line.startswith('  File "')), "")
    return f"{type(error).__name__} in {place.rpartition('/')[2].replace(chr(34), '')}"
