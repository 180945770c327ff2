"""Read an object that has arrived."""

from pathlib import Path

from dicomnode.network.intake import passes_for_uid
from dicomnode.read.header import Header
from dicomnode.read.index import read_header


def read_arrival(path: Path) -> Header:
    """Return a file's header. The listener saw only the UIDs of the request, not those inside."""
    header = read_header(path)
    uids = filter(None, (header.uid, header.study_uid, header.series_uid))
    if all(map(passes_for_uid, uids)):
        return header
    return Header(path, problem="A UID has characters that no UID has.")
