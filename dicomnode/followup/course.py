"""Assess one course: its visits in order, each against those before it."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.profile import Profile
from dicomnode.core.response import judge_course
from dicomnode.core.sizes import Size, VisitSizes
from dicomnode.core.verdicts import Status, VisitVerdict
from dicomnode.followup.assessment import Lesion, Outline, Visit
from dicomnode.followup.likeness import protocol_changes
from dicomnode.followup.reconcile import Reconciled
from dicomnode.followup.scan import Scan
from dicomnode.followup.tracks import Track, link

_NO_LESION = Note(NoteCode.NO_LESION, "No lesion is among the outlines, so nothing was assessed.")


@dataclass(frozen=True, slots=True)
class Attendance:
    """What was scanned and outlined at one visit. `whole` says that no image is still due."""

    scans: tuple[Scan, ...]
    outlined: Reconciled
    whole: bool

    @property
    def date(self) -> datetime.date:
        """The day of the last scan."""
        return self.scans[-1].date


def assess_course(name: str, attendances: Sequence[Attendance], profile: Profile) -> list[Visit]:
    """Assess visits in date order. The first that shows a lesion is the baseline."""
    shows_lesion = [any(s.outline.regions for s in a.outlined.sightings) for a in attendances]
    start = shows_lesion.index(True) if any(shows_lesion) else len(attendances)
    visits = [
        Visit(
            name,
            a.date,
            a.date.toordinal(),
            (),
            None,
            (_NO_LESION, *a.outlined.notes),
            profile,
            (a.date,),
            a.scans,
        )
        for a in attendances[:start]
    ]
    followed = attendances[start:]
    tracks = link([each.outlined.sightings for each in followed])
    sizes = [
        VisitSizes(
            each.date.toordinal(),
            {t.name: _size(t.sightings[index].outline) for t in tracks if index in t.sightings},
        )
        for index, each in enumerate(followed)
    ]
    for index, verdict in enumerate(judge_course(sizes, profile) if followed else ()):
        attendance = followed[index]
        seen = [track for track in tracks if track.name in verdict.lesions]
        notes = [*verdict.notes, *_remarks(seen, index, verdict), *attendance.outlined.notes]
        visit = Visit(
            name,
            attendance.date,
            attendance.date.toordinal(),
            tuple(_lesion(track, index, attendance, verdict) for track in seen),
            verdict,
            tuple(dict.fromkeys(notes)),
            profile,
            tuple(each.date for each in followed[: index + 1]),
            attendance.scans,
            whole=index > 0 and _is_whole(followed[index - 1], attendance, verdict),
        )
        visits.append(visit)
    return visits


def _size(outline: Outline) -> Size:
    measures = outline.measures
    axes = measures.long_axis_mm, measures.short_axis_mm
    return Size(measures.volume_mm3, *axes, outline.method, outline.uncertain)


def _lesion(track: Track, index: int, attendance: Attendance, verdict: VisitVerdict) -> Lesion:
    sighting = track.sightings.get(index)
    return Lesion(
        track.tracking_uid,
        track.number,
        track.name,
        track.is_node,
        track.site,
        _size(sighting.outline) if sighting else None,
        verdict.lesions[track.name],
        sighting.scan if sighting else attendance.scans[-1],
        track.last_position_mm(index),
        sighting.outline if sighting else None,
    )


def _remarks(tracks: list[Track], index: int, verdict: VisitVerdict) -> Iterator[Note]:
    compared: dict[tuple[Scan, Scan], None] = {}
    for track in tracks:
        if (sighting := track.sightings.get(index)) is None:
            continue
        if sighting.doubt:
            yield Note(
                NoteCode.CUT_SHORT,
                f"{track.name} {sighting.doubt}, so its volume may be cut short or wrong, and no "
                "response is drawn from it.",
            )
        trend = verdict.lesions[track.name].trend
        for earlier in (trend.previous_visit, trend.nadir_visit, trend.baseline_visit):
            if earlier is not None and earlier in track.sightings:
                compared[track.sightings[earlier].scan, sighting.scan] = None
    for scans in compared:
        yield from protocol_changes(*scans)
    statuses = {lesion.status for lesion in verdict.lesions.values()}
    if {Status.NEW, Status.NOT_ASSESSED} <= statuses:
        yield Note(
            NoteCode.UNLINKED,
            "Lesions are linked by tracking UID alone, so a lesion listed as new may be one that "
            "is listed as not assessed.",
        )


def _is_whole(previous: Attendance, attendance: Attendance, verdict: VisitVerdict) -> bool:
    """Tell whether more outlines are unlikely: last time one object had them all, as now."""
    accounted = all(each.status is not Status.NOT_ASSESSED for each in verdict.lesions.values())
    return accounted and attendance.whole and previous.outlined.objects == 1
