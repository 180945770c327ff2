"""Poll a Modality Worklist, and ask for the priors of the patients on it."""

import datetime
import time

from dicomnode.archive.archive import Archive
from dicomnode.archive.searches import Search, Sought
from dicomnode.followup.orders import STEP_MODALITY
from dicomnode.network.association import Broken
from dicomnode.network.peer import Peer
from dicomnode.network.query import scheduled
from dicomnode.node.choosing import IMAGE_MODALITIES
from dicomnode.node.rules import paths_in, wants_priors
from dicomnode.node.settings import Settings


def poll(name: str, archive: Archive, settings: Settings) -> float | None:
    """Read a peer's worklist, and return when to do so again. Raise ConnectionError to retry."""
    peer = settings.all_peers.get(name)
    if not (peer and peer.worklist and isinstance(peer.address, Peer)):
        return None
    today, day = datetime.date.today(), datetime.timedelta(1)
    days = today - day, today + settings.worklist_days * day
    try:
        listed = scheduled(
            peer.address, *days, paths_in(settings.rules), ae_title=settings.ae_title
        )
    except Broken as error:
        raise ConnectionError(str(error)) from error
    scans = [e for e in listed if IMAGE_MODALITIES.intersection(e.traits.get(STEP_MODALITY, ()))]
    archive.orders.save(name, scans)
    if settings.sources:
        archive.searches.add(
            Search(Sought.ORDER, each.key, each.patient, each.date)
            for each in sorted(scans, key=lambda each: each.date or today)
            if wants_priors(settings.rules, each.traits)
        )
    return time.time() + settings.worklist_every
