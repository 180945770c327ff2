"""Fetch a patient's earlier outlines and results, and the images that outlines refer to."""

import datetime
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from urllib.parse import quote

from dicomnode.archive.archive import Archive
from dicomnode.archive.searches import Search, SearchState, Sought
from dicomnode.core.uids import is_derived
from dicomnode.followup.orders import has_same_id, is_same_patient
from dicomnode.network.association import Broken
from dicomnode.network.query import Finder, FoundSeries, FoundStudy, is_literal
from dicomnode.network.retrieve import retrieve
from dicomnode.node.logs import describe
from dicomnode.node.peers import KnownPeer
from dicomnode.node.settings import Settings
from dicomnode.node.tasks import Tasks
from dicomnode.node.workers import WorkerLostError, Workers
from dicomnode.read.errors import UnreadableError
from dicomnode.read.header import Header
from dicomnode.read.layout import read_drawing

IMAGE_MODALITIES = frozenset({"CT", "MR", "PT"})
_OUTLINE_MODALITIES = frozenset({"SEG", "RTSTRUCT"})
_RESULT_MODALITIES = frozenset({"SR", "DOC"})
_NAMED = IMAGE_MODALITIES | _OUTLINE_MODALITIES | _RESULT_MODALITIES
_MOST_STUDIES_OPENED = 500
_MOST_UNNAMED_SERIES = 8
_LONGEST_PAUSE_S = 600.0
_GIVE_UP_S = 86_400.0
_INDEXING_S = 600.0
_WILD_ID = (
    "Priors could not be looked for in the PACS, as the Patient ID holds a character that is "
    "special in a query, so the baseline may be wrong."
)
_BEYOND_BOUNDS = (
    "The PACS holds older outlines of this patient than the node is set to fetch, so the true "
    "baseline may be earlier."
)
_OTHER_PERSON = (
    "The PACS holds outlines under this Patient ID with another birth date or sex. They were not "
    "fetched, so the baseline may be wrong."
)

_log = logging.getLogger(__name__)


def fetch(patient: int, archive: Archive, settings: Settings, workers: Workers) -> float | None:
    """Try each of a patient's pending searches. Return when to try again, if ever."""
    fetcher, times = _Fetcher(patient, archive, settings, workers), []
    for search in archive.searches.of(patient):
        if search.state is SearchState.PENDING:
            times.append(fetcher.attempt(search))
    return min(filter(None, times), default=None)


@dataclass(frozen=True, slots=True)
class _Fetcher:
    patient: int
    archive: Archive
    settings: Settings
    workers: Workers

    def attempt(self, search: Search) -> float | None:
        if not self.settings.sources:
            cause = "any peer, as none has fetch in the settings"
            self.archive.searches.fail(self.patient, search, cause, for_good=True)
            return None
        look = self._images if search.sought is Sought.IMAGES else self._priors
        remarks, errors = set[str](), []
        for peer in self.settings.sources:
            try:
                if (due_at := self._due_at(search)) > time.time():
                    return due_at
                remarks |= look(peer, search)
            except Exception as error:  # whatever the cause, reports must not wait for ever
                cause = str(error) if isinstance(error, Broken) else describe(error)
                errors.append(f"{peer.name}: {cause}")
        if not errors:
            self.archive.searches.finish(self.patient, search, _joined(remarks))
            return None
        now, cause = time.time(), "; ".join(errors)
        failing_s = now - (search.failing_since or now)
        for_good = failing_s > _GIVE_UP_S
        self.archive.searches.fail(self.patient, search, cause, for_good=for_good)
        if for_good or cause != search.error:
            then = "It is given up" if for_good else "It will be retried"
            _log.warning("A fetch for patient number %d failed. %s. %s", self.patient, then, cause)
        return None if for_good else now + min(max(failing_s / 2, 1.0), _LONGEST_PAUSE_S)

    def _due_at(self, search: Search) -> float:
        """Images that someone may still be sending are not fetched until their study settles."""
        if search.sought is not Sought.IMAGES:
            return 0.0
        study_uid = self.archive.index.header(search.key).study_uid
        known = self.archive.searches.of(self.patient)
        if any(each.key == study_uid and each.state is SearchState.FETCHED for each in known):
            return 0.0
        arrivals = self.archive.index.last_arrivals([study_uid])
        return arrivals.get(study_uid, 0.0) + self.settings.settle

    def _priors(self, peer: KnownPeer, search: Search) -> set[str]:
        if not is_literal(search.patient.id):
            return {_WILD_ID}
        settings, finder = self.settings, Finder(peer.address, self.settings.ae_title)
        today = search.date or datetime.date.today()
        since = today.toordinal() - settings.priors_years * 365.25
        wanted, remarks, taken = list[FoundSeries](), set[str](), 0
        studies = self._studies(finder, search)
        # Some servers fail to decode such an ID, and then find not even the study at hand.
        is_plain = quote(search.patient.id) == search.patient.id
        if not (studies or is_plain) and finder.series(search.key):
            return {_WILD_ID}
        for study in studies:
            if study.modalities and study.modalities.isdisjoint(_OUTLINE_MODALITIES):
                continue
            listed = finder.series(study.uid)
            if not any(each.modality in _OUTLINE_MODALITIES for each in listed):
                continue
            kept = filter(_is_outline_or_result, listed)
            missing = [each for each in kept if self._lacks(finder, each, search)]
            in_bounds = taken < settings.priors_most and (study.date or today).toordinal() >= since
            if not is_same_patient(search.patient, study.patient, settings.local_issuer):
                remarks |= {_OTHER_PERSON} if missing else set()
            elif in_bounds or study.uid == search.key:
                wanted += missing
                taken += study.uid != search.key
            elif missing:
                remarks.add(_BEYOND_BOUNDS)
                break
        fetched = replace(
            search, sought=Sought.PRIORS, state=SearchState.FETCHED, remark=_joined(remarks)
        )
        uids = {each.study_uid for each in wanted}
        self.archive.searches.add((replace(fetched, key=uid) for uid in uids), self.patient)
        self._retrieve(peer, wanted)
        return remarks

    def _studies(self, finder: Finder, search: Search) -> list[FoundStudy]:
        """Return the studies under the patient's ID and issuer, the latest first.

        Many a PACS names no issuer. Whose its objects are is then told from the objects themselves.
        """
        found, patient = {}, search.patient
        for each in finder.studies(patient.id):
            theirs = replace(each.patient, issuer=each.patient.issuer or patient.issuer)
            if has_same_id(patient, theirs, self.settings.local_issuer):
                found[each.uid] = replace(each, patient=theirs)
        ordered = sorted(found.values(), key=lambda s: (s.date or datetime.date.max, s.uid))
        return ordered[::-1][:_MOST_STUDIES_OPENED]

    def _images(self, peer: KnownPeer, search: Search) -> set[str]:
        header = self.archive.index.header(search.key)
        try:
            named = self.workers.run(_images_named, header)
        except WorkerLostError:
            named = None
        if named is not None:
            finder = Finder(peer.address, self.settings.ae_title)
            series = self._outlined(finder, search, header.study_uid, *named)
            self._retrieve(peer, [each for each in series if self._lacks(finder, each, search)])
        return set()

    def _outlined(
        self,
        finder: Finder,
        search: Search,
        study_uid: str,
        series_uids: frozenset[str],
        image_uids: frozenset[str],
    ) -> list[FoundSeries]:
        """Return the series that an object names, or that hold its images, or else its study's."""

        def images_in(uid: str) -> list[FoundSeries]:
            return [s for s in finder.series(uid) if s.modality in (*IMAGE_MODALITIES, "")]

        def other_studies() -> Iterator[list[FoundSeries]]:
            is_theirs = partial(is_same_patient, search.patient)
            for each in self._studies(finder, search):
                if each.uid != study_uid and is_theirs(each.patient, self.settings.local_issuer):
                    yield images_in(each.uid)

        own = images_in(study_uid)
        for listed in chain([own], other_studies()) if series_uids else ():
            if named := [each for each in listed if each.uid in series_uids]:
                return named
        if image_uids:
            return [each for each in own if image_uids & finder.instances(each)]
        return [] if series_uids or len(own) > _MOST_UNNAMED_SERIES else own

    def _lacks(self, finder: Finder, series: FoundSeries, search: Search) -> bool:
        here = self.archive.searches.instances_in(series.uid)
        if not here or len(here) < (series.instances or 0):
            return True
        # After an outage, a series may hold as many results here as there, and yet others.
        in_doubt = series.instances is None or search.error is not None
        return in_doubt and not finder.instances(series).issubset(here)

    def _retrieve(self, peer: KnownPeer, wanted: Iterable[FoundSeries]) -> None:
        """Fetch series and see them indexed. One that fails does not keep the others away."""
        files, trouble, fetched = self.archive.files, None, []
        for series in wanted:
            try:
                retrieve(peer.address, series, files, self.settings.ae_title, peer.fetch == "move")
            except Broken as error:
                trouble = error
                # This raises at once if the peer has gone away.
                Finder(peer.address, self.settings.ae_title).series(series.study_uid)
            else:
                fetched.append(series)
                what = series.modality if series.modality in _NAMED else "image"
                _log.info("Fetched a series (%s) for patient number %d.", what, self.patient)
        if fetched:
            files.await_indexing(_INDEXING_S)
        if trouble:
            raise trouble
        if not all(self.archive.searches.instances_in(each.uid) for each in fetched):
            raise Broken("the peer reported success, but the series did not come here")


def _is_outline_or_result(series: FoundSeries) -> bool:
    is_result = series.modality in _RESULT_MODALITIES and is_derived(series.uid)
    return is_result or series.modality in _OUTLINE_MODALITIES


def _joined(remarks: Iterable[str]) -> str | None:
    return " ".join(sorted(remarks)) or None


def _images_named(_: Tasks, header: Header) -> tuple[frozenset[str], frozenset[str]] | None:
    """In a worker: return the series and images that an outline object names, if it can be read."""
    try:
        drawing = read_drawing(header)
    except UnreadableError:
        return None
    return drawing.series_uids, frozenset(uid for uid, _ in drawing.references)
