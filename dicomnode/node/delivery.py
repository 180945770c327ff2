"""Send a destination the results that it does not have yet."""

import logging

from dicomnode.archive.outbox import DeliveryState, Outbox
from dicomnode.network.sender import Verdict, echo, send
from dicomnode.node.peers import KnownPeer

_log = logging.getLogger(__name__)
_AT_ONCE = 50
_STATES = {
    Verdict.STORED: DeliveryState.STORED,
    Verdict.RETRY: DeliveryState.PENDING,
    Verdict.REFUSED: DeliveryState.REFUSED,
}


def deliver(outbox: Outbox, destination: KnownPeer, ae_title: str) -> None:
    """Send oldest first, and park what is refused. Raise ConnectionError to be tried again."""
    after, trouble, peer = 0, None, destination.address
    while parcels := outbox.pending(destination.name, after, _AT_ONCE):
        outcomes = send(peer, [parcel.path for parcel in parcels], ae_title=ae_title)
        tries = list(zip(parcels, outcomes, strict=True))
        outbox.record(
            destination.name, {p.result: (_STATES[o.verdict], o.detail) for p, o in tries}
        )
        for parcel, outcome in tries:
            what = f"{parcel.issued.kind.upper()} {parcel.issued.uid}"
            if outcome.verdict is Verdict.STORED:
                _log.info("%s has stored %s.", peer, what)
            elif outcome.verdict is Verdict.REFUSED:
                _log.error(
                    "%s refused %s: %s. A restart sends it again.", peer, what, outcome.detail
                )
        if stuck := next(((p, o) for p, o in tries if o.verdict is Verdict.RETRY), None):
            after, trouble = stuck[0].result, stuck[1].detail
            # A peer that answers is not away: it chokes on this result, and may take the others.
            if echo(peer, ae_title=ae_title).verdict is Verdict.RETRY:
                break
    if trouble:
        raise ConnectionError(trouble)
