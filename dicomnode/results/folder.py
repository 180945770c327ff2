"""Write an assessment's results into a folder."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from dicomnode.followup.assessment import Assessment, Failure
from dicomnode.followup.reports import reports_of
from dicomnode.followup.scan import Scan
from dicomnode.read.errors import UnreadableError
from dicomnode.read.stack import Stack
from dicomnode.results.errors import UnpublishableError
from dicomnode.results.publish import publish


def write_results(
    folder: Path, assessments: Iterable[Assessment], stack_of: Callable[[Scan], Stack]
) -> Iterator[Path | Failure]:
    """Write `PATIENT/DATE/sr.dcm` and `seg.dcm`; yield each path, or why a report has none."""
    taken, now = set[str](), datetime.now()
    for assessment in assessments:
        for report in reports_of(assessment):
            try:
                results = publish(report, stack_of, (), now)
            except (UnpublishableError, UnreadableError) as error:
                yield Failure(report.study.path, report.study, f"No result can be written. {error}")
                continue
            stem = f"{_file_name(assessment.patient.id)}/{report.study.date or 'undated'}"
            place = _unused(stem, taken)
            (folder / place).mkdir(parents=True, exist_ok=True)
            for result in results:
                path = folder / f"{_unused(f'{place}/{result.issued.kind}', taken)}.dcm"
                path.write_bytes(result.data)
                yield path


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)[:60] or "_"


def _unused(stem: str, taken: set[str]) -> str:
    name, count = stem, 1
    while name.casefold() in taken:
        count += 1
        name = f"{stem}-{count}"
    taken.add(name.casefold())
    return name
