"""Assess one course: its visits in order, each against those before it."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from dicomnode.core import wording
from dicomnode.core.notes import Note, NoteCode
from dicomnode.core.response import judge_course
from dicomnode.core.sizes import VisitSizes
from dicomnode.core.verdicts import Status, VisitVerdict
from dicomnode.followup.assessment import Lesion, Visit
from dicomnode.followup.corrections import Baseline, NonTarget, Treatment
from dicomnode.followup.facts import lesion_facts
from dicomnode.followup.identities import identify, unique_names
from dicomnode.followup.likeness import protocol_changes
from dicomnode.followup.linker import Linker
from dicomnode.followup.reconcile import Reconciled
from dicomnode.followup.record import Record
from dicomnode.followup.scan import Scan
from dicomnode.followup.tracks import Place, Track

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

    @property
    def studies(self) -> set[str]:
        """The UIDs of the studies."""
        return {scan.study.uid for scan in self.scans}


def assess_course(name: str, attendances: Sequence[Attendance], record: Record) -> list[Visit]:
    """Assess visits in date order, starting afresh at each baseline that a person chose."""
    chosen = {said.study_uid for said, _ in record.corrections.of(Baseline)}
    starts = [index for index, each in enumerate(attendances) if index and each.studies & chosen]
    runs = (attendances[start:stop] for start, stop in pairwise([0, *starts, len(attendances)]))
    return [visit for run in runs for visit in _assess_run(name, run, record)]


def _assess_run(name: str, attendances: Sequence[Attendance], record: Record) -> list[Visit]:
    """The first visit that shows a lesion is the baseline."""
    shows_lesion = [any(s.outline.regions for s in a.outlined.sightings) for a in attendances]
    start = shows_lesion.index(True) if any(shows_lesion) else len(attendances)
    before = [
        Visit(
            name,
            each.date,
            each.date.toordinal(),
            lesions=(),
            verdict=None,
            notes=(_NO_LESION, *each.outlined.notes),
            profile=record.profile,
            dates=(each.date,),
            scans=each.scans,
        )
        for each in attendances[:start]
    ]
    return [*before, *_Course(name, attendances[start:], record).visits()]


class _Course:
    def __init__(self, name: str, attendances: Sequence[Attendance], record: Record) -> None:
        self._name, self._attendances, self._profile = name, attendances, record.profile
        self._corrections = record.corrections
        linker = Linker(record.matcher, record.corrections)
        for each in attendances:
            linker.add_visit(each.scans, each.outlined.sightings)
        facts = lesion_facts(linker.tracks, linker.by_key, record.corrections)
        self._identities = identify(linker.tracks, record.identities)
        labels = (track.first.description.name for track in self._identities)
        self._all_names = dict(zip(self._identities, unique_names(labels), strict=True))
        self._names = {track: name for track, name in self._all_names.items() if track in facts}
        self._facts = {name: facts[track] for track, name in self._names.items()}
        self._sizes = [self._sizes_at(index) for index in range(len(attendances))]

    def visits(self) -> Iterator[Visit]:
        dates = tuple(each.date for each in self._attendances)
        for index, verdict in enumerate(self._verdicts()):
            attendance = self._attendances[index]
            seen = [track for track in self._names if track.first_visit <= index]
            notes = (
                *self._corrected(index),
                *verdict.notes,
                *self._remarks(seen, index, verdict),
                *attendance.outlined.notes,
            )
            yield Visit(
                self._name,
                attendance.date,
                attendance.date.toordinal(),
                tuple(self._lesion(track, index, verdict) for track in seen),
                verdict,
                tuple(dict.fromkeys(notes)),
                self._profile,
                dates[: index + 1],
                attendance.scans,
                whole=index > 0 and _is_whole(self._attendances[index - 1], attendance, verdict),
            )

    def _verdicts(self) -> list[VisitVerdict]:
        """Judge each visit under the last line of treatment that began before it."""
        verdicts = judge_course(self._sizes, self._profile, self._facts)
        for day in sorted(said.date.toordinal() for said, _ in self._corrections.of(Treatment)):
            treated = judge_course(self._sizes, self._profile, self._facts, day)
            first = sum(each.day <= day for each in self._sizes)
            verdicts[first:] = treated[first:]
        return verdicts

    def _corrected(self, index: int) -> Iterator[Note]:
        for track, name in self._all_names.items():
            yield from (
                why.note(what.format(name)) for at, why, what in track.corrected if at == index
            )
        attendance = self._attendances[index]
        for _, why in self._corrections.about(Baseline, attendance.studies):
            yield why.note("chose this visit as the baseline")
        for _, why in list(self._corrections.about(NonTarget, attendance.studies))[-1:]:
            yield why.note("entered the state of non-target disease")
        for said, why in self._corrections.of(Treatment):
            if said.date < attendance.date:
                yield why.note(f"entered a start of treatment, {said.date},")

    def _sizes_at(self, index: int) -> VisitSizes:
        names = self._names
        sizes = {
            name: track.sightings[index].size(doubtful=index in track.doubtful)
            for track, name in names.items()
            if index in track.sightings
        }
        hosts = {name: track.merged_into.get(index) for track, name in names.items()}
        merged = {name: names[host] for name, host in hosts.items() if host in names}
        attendance = self._attendances[index]
        visit = VisitSizes(attendance.date.toordinal(), sizes, merged)
        for said, _ in self._corrections.about(NonTarget, attendance.studies):
            visit = replace(visit, non_target=said.status, new_lesions=said.new_lesions)
        return visit

    def _lesion(self, track: Track, index: int, verdict: VisitVerdict) -> Lesion:
        name, identity = self._names[track], self._identities[track]
        sighting = track.sightings.get(index)
        if sighting and (centroid_mm := sighting.outline.measures.centroid_mm):
            place = Place(sighting.scan, centroid_mm)
        else:
            place = track.expected[index]
        return Lesion(
            identity.tracking_uid,
            identity.number,
            name,
            self._facts[name].is_node,
            track.first.description.site,
            self._sizes[index].sizes.get(name),
            verdict.lesions[name],
            sighting.scan if sighting else place.scan,
            place.position_mm,
            sighting.outline if sighting else None,
        )

    def _remarks(self, tracks: list[Track], index: int, verdict: VisitVerdict) -> Iterator[Note]:
        compared: dict[tuple[Scan, Scan], None] = {}
        for track in tracks:
            if (sighting := track.sightings.get(index)) is None:
                continue
            if loser := track.overruled.get(index):
                what = "an outline at its place" if loser.outline.regions else "the empty segment"
                yield Note(
                    NoteCode.DUPLICATE,
                    f"The outlines disagree on whether {self._names[track]} is gone. Left out, as "
                    f"it has the lower precedence: {what}, {loser.description.name}.",
                )
            if sighting.doubt:
                yield Note(
                    NoteCode.CUT_SHORT,
                    f"{self._names[track]} {sighting.doubt}, so its volume may be cut short or "
                    "wrong, and no response is drawn from it.",
                )
            trend = verdict.lesions[self._names[track]].trend
            for earlier in (trend.previous_visit, trend.nadir_visit, trend.baseline_visit):
                if earlier is not None and earlier in track.sightings:
                    compared[track.sightings[earlier].scan, sighting.scan] = None
        if doubtful := [self._names[track] for track in tracks if index in track.doubtful]:
            remark = f"The link to the earlier visit is doubtful for {wording.names(doubtful)}."
            yield Note(NoteCode.DOUBTFUL_LINK, f"{remark} Check that it is the same lesion.")
        unseen = [t for t in tracks if index in t.out_of_view and index not in t.sightings]
        if unseen:
            names = wording.names([self._names[track] for track in unseen])
            yield Note(NoteCode.NOT_ASSESSED, f"This scan does not appear to cover {names}.")
        for scans in compared:
            yield from protocol_changes(*scans)


def _is_whole(previous: Attendance, attendance: Attendance, verdict: VisitVerdict) -> bool:
    """Tell whether more outlines are unlikely: last time one object had them all, as now."""
    accounted = all(each.status is not Status.NOT_ASSESSED for each in verdict.lesions.values())
    return accounted and attendance.whole and previous.outlined.objects == 1
