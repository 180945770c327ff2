"""Bring one series into the inbox, by C-MOVE, C-GET or WADO-RS."""

from collections.abc import Iterable

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.presentation import build_context, build_role

from dicomnode.network.association import Broken, Outgoing
from dicomnode.network.calling import associate
from dicomnode.network.download import download
from dicomnode.network.elements import encode_file_header
from dicomnode.network.listener import Inbox
from dicomnode.network.peer import Peer, WebPeer
from dicomnode.network.query import SYNTAXES, FoundSeries, identifier
from dicomnode.read.index import USED_CLASSES

_STUDY_ROOT_MOVE = "1.2.840.10008.5.1.4.1.2.2.2"
_STUDY_ROOT_GET = "1.2.840.10008.5.1.4.1.2.2.3"
_CLASSES = (*USED_CLASSES, uid.EnhancedSRStorage, uid.EncapsulatedPDFStorage)
# A context for each class in each of these, and the one for C-GET itself, must be 128 at most.
_STORED_SYNTAXES = (
    *SYNTAXES,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.RLELossless,
)
# A PACS need not say a word until the last image has gone, and may first have to recall it.
_TIMEOUT_S = 600.0
_PENDING, _OUT_OF_RESOURCES, _UNKNOWN_DESTINATION = 0xFF00, 0xA700, 0xA801


def retrieve(
    peer: Peer | WebPeer, series: FoundSeries, inbox: Inbox, ae_title: str, by_move: bool
) -> None:
    """Return once the whole series is on disk, or raise `Broken`. A C-MOVE goes to the listener."""
    if isinstance(peer, WebPeer):
        download(peer, series, inbox, _TIMEOUT_S)
        return
    keys = {"StudyInstanceUID": series.study_uid, "SeriesInstanceUID": series.uid}
    query = identifier({"QueryRetrieveLevel": "SERIES", **keys})
    model, classes = (_STUDY_ROOT_MOVE, ()) if by_move else (_STUDY_ROOT_GET, _CLASSES)
    contexts = [build_context(each, syntax) for each in classes for syntax in _STORED_SYNTAXES]
    with associate(
        peer,
        [build_context(model, SYNTAXES), *contexts],
        ae_title=ae_title,
        roles=[build_role(each, scp_role=True) for each in classes],
        timeout_s=_TIMEOUT_S,
    ) as association:
        _check_accepted(association, model, "C-MOVE" if by_move else "C-GET")
        if by_move:
            _follow(association.send_c_move(query, ae_title, model), ae_title)
        else:
            association.bind(evt.EVT_C_STORE, _keep, [inbox, peer.ae_title, ae_title])
            _follow(association.send_c_get(query, model), ae_title)


def _check_accepted(association: Outgoing, model: str, service: str) -> None:
    if all(context.abstract_syntax != model for context in association.accepted_contexts):
        raise Broken(f"the peer does not accept {service}")


def _follow(responses: Iterable[tuple[Dataset, Dataset | None]], ae_title: str) -> None:
    for response, _ in responses:
        status, failed = response.get("Status"), response.get("NumberOfFailedSuboperations")
        if status is None:
            raise Broken("the peer's answer gave no status")
        if status == _UNKNOWN_DESTINATION:
            raise Broken(f"the peer does not know {ae_title} as a destination for C-MOVE")
        # A warning with no failure means only that some object was stored with a warning.
        if status != _PENDING and (failed or (status and status >> 12 != 0xB)):
            raise Broken(f"the retrieval failed with status 0x{status:04X}")


def _keep(event: evt.Event, inbox: Inbox, peer_title: str, ae_title: str) -> int:
    request, syntax = event.request, event.context.transfer_syntax
    header = encode_file_header(
        sop_class=str(request.AffectedSOPClassUID).encode(),
        sop_instance=str(request.AffectedSOPInstanceUID).encode(),
        transfer_syntax=syntax,
        own_title=ae_title,
        calling_title=peer_title,
        called_title=ae_title,
    )
    try:
        inbox.receive(header, syntax, [event.encoded_dataset(include_meta=False)])
    except OSError:
        return _OUT_OF_RESOURCES
    return 0
