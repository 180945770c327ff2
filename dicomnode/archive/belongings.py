"""Find what the archive holds under one Patient ID."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, exists, or_, select, union

from dicomnode.archive.database import Database
from dicomnode.archive.removal import stated_patient
from dicomnode.archive.tables import corrections, objects, outlines, patients, results, studies


@dataclass(frozen=True, slots=True)
class Belongings:
    """A patient's objects by digest, and series of results. They have a `number` once outlined.

    An outline belongs to the patient of its images: the `misnamed` only state this ID.
    """

    number: int | None
    digests: frozenset[str]
    result_series: frozenset[str]
    misnamed: frozenset[str]


def outlined_patients(database: Database) -> list[str]:
    """Return the ID of everyone who has had an outline, or a lesion pointed out."""
    has_any = or_(*(exists().where(t.c.patient == patients.c.id) for t in (outlines, corrections)))
    listed = select(patients.c.patient_id).where(has_any).order_by(patients.c.id)
    with database.reading() as connection:
        return list(connection.scalars(listed))


def search_studies(database: Database, patient_id: str) -> list[str]:
    """Read the whole index for the studies in which any object states this ID.

    Careless anonymisers give several patients one study, which is listed under the first of them.
    """
    stated = objects.c.header.contains(json.dumps(patient_id, ensure_ascii=False), autoescape=True)
    with database.reading() as connection:
        return list(connection.scalars(select(objects.c.study_uid).where(stated).distinct()))


def belongings(
    connection: Connection, patient_id: str, more_studies: Collection[str] = ()
) -> Belongings:
    """Return what is a patient's, in the studies that are known to be theirs and in these."""
    number = connection.scalar(select(patients.c.id).where(patients.c.patient_id == patient_id))
    known = union(
        select(studies.c.uid).where(studies.c.patient_id == patient_id),
        select(objects.c.study_uid).join(outlines).where(outlines.c.patient == number),
        select(results.c.report_study_uid).where(results.c.patient == number),
    )
    listing = select(objects.c.digest, objects.c.header, outlines.c.patient).outerjoin(outlines)
    digests, misnamed = set(), set()
    for uid in {*connection.scalars(known), *more_studies}:
        for digest, header, owner in connection.execute(listing.where(objects.c.study_uid == uid)):
            is_named = stated_patient(header)["id"] == patient_id
            if is_named if owner is None else owner == number:
                digests.add(digest)
            elif is_named:
                misnamed.add(digest)
    series = connection.scalars(select(results.c.series_uid).where(results.c.patient == number))
    return Belongings(number, frozenset(digests), frozenset(series), frozenset(misnamed))


def look_up(database: Database, patient_id: str, more_studies: Collection[str] = ()) -> Belongings:
    """Return a patient's belongings as they are now."""
    with database.reading() as connection:
        return belongings(connection, patient_id, more_studies)
