"""Link the lesions of a course from visit to visit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dicomnode.followup.reconcile import Sighting
from dicomnode.imaging.grid import Point
from dicomnode.read.lesion_kinds import LesionKind, kind_of
from dicomnode.read.outlines import Code


@dataclass(slots=True, eq=False)
class Track:
    """One lesion through a course; `sightings` are keyed by the visit's place in the course."""

    tracking_uid: str
    number: int
    name: str
    is_node: bool
    site: Code | None
    sightings: dict[int, Sighting] = field(default_factory=dict)

    def last_position_mm(self, visit: int) -> Point:
        """Return where the lesion was last seen, up to and including this visit."""
        seen = (s for index, s in reversed(self.sightings.items()) if index <= visit)
        return next(filter(None, (sighting.outline.measures.centroid_mm for sighting in seen)))


def link(visits: Sequence[Sequence[Sighting]]) -> list[Track]:
    """Follow lesions by tracking UID. An empty segment of a lesion never seen starts no track."""
    tracks, by_uid, names = list[Track](), dict[str, Track](), set[str]()
    for index, sightings in enumerate(visits):
        for sighting in sightings:
            known = (by_uid[uid] for uid in sighting.tracking_uids if uid in by_uid)
            track = next((each for each in known if index not in each.sightings), None)
            if track is None and sighting.outline.regions:
                description = sighting.description
                free = (uid for uid in sighting.tracking_uids if uid not in by_uid)
                track = Track(
                    next(free, sighting.own_uid),
                    len(tracks) + 1,
                    _unique(description.name, names),
                    kind_of(description) is LesionKind.NODE,
                    description.site,
                )
                tracks.append(track)
            if track:
                track.sightings[index] = sighting
                for uid in (track.tracking_uid, *sighting.tracking_uids):
                    by_uid.setdefault(uid, track)
    return tracks


def _unique(name: str, names: set[str]) -> str:
    unique, count = name, 1
    while unique in names:
        count += 1
        unique = f"{name} ({count})"
    names.add(unique)
    return unique
