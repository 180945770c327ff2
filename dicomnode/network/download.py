"""Take the objects out of a WADO-RS answer as it streams in."""

from email.message import Message
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from pydicom.filereader import read_dataset, read_preamble
from python_multipart import MultipartParser
from python_multipart.exceptions import MultipartParseError

from dicomnode.network.association import Broken
from dicomnode.network.listener import MAX_OBJECT_BYTES, Inbox
from dicomnode.network.peer import WebPeer
from dicomnode.network.query import FoundSeries
from dicomnode.network.web import session

_ACCEPT = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_CHUNK_BYTES = 1 << 20
_IN_MEMORY_BYTES = 32 << 20


def download(peer: WebPeer, series: FoundSeries, inbox: Inbox, timeout_s: float) -> None:
    """Put each whole object of a series in the inbox. Raise `Broken` unless that was all."""
    url = f"{peer.url}/studies/{series.study_uid}/series/{series.uid}"
    with (
        session(peer, timeout_s) as http,
        http.get(url, headers={"Accept": _ACCEPT}, stream=True) as answer,
        SpooledTemporaryFile(_IN_MEMORY_BYTES) as part,
    ):
        answer.raise_for_status()
        kind, ended = Message(), list[bool]()
        kind["Content-Type"] = answer.headers.get("Content-Type", "")

        def gather(data: bytes, start: int, end: int) -> None:
            if part.write(data[start:end]) and part.tell() > MAX_OBJECT_BYTES:
                raise Broken(f"an object is larger than {MAX_OBJECT_BYTES} bytes")

        parser = MultipartParser(
            kind.get_boundary(""),
            {
                "on_part_data": gather,
                "on_part_end": partial(_keep, part, inbox),
                "on_end": lambda: ended.append(True),
            },
        )
        try:
            for chunk in answer.iter_content(_CHUNK_BYTES):
                parser.write(chunk)
        except MultipartParseError as error:
            raise Broken("the peer's answer is not multipart/related") from error
        if answer.status_code == 206 or not ended:
            raise Broken("the peer sent only part of the series")


def _keep(part: IO[bytes], inbox: Inbox) -> None:
    """Part the file meta from the data set, so that the digest is the same as by C-STORE."""
    part.seek(0)
    try:
        read_preamble(part, force=False)  # type: ignore[arg-type]
        meta = read_dataset(part, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)  # type: ignore[arg-type]
        syntax = str(meta.TransferSyntaxUID)
    except Exception as error:  # pydicom raises whatever it runs into
        raise Broken("a part of the peer's answer is not a DICOM file") from error
    header_bytes = part.tell()
    part.seek(0)
    inbox.receive(part.read(header_bytes), syntax, iter(partial(part.read, _CHUNK_BYTES), b""))
    part.seek(0)
    part.truncate()
